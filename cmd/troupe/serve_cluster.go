package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/troupe/troupe/cluster"
	"github.com/troupe/troupe/internal/server"
)

const (
	// joinTimeout is how long the ready line waits for a node to join. Whoever starts
	// the next voter may be waiting for that line.
	joinTimeout = 10 * time.Second
	joinPoll    = 25 * time.Millisecond
)

// clusterFlags adds a node's flags. The function that it returns gives their config,
// or nil if none was set.
func clusterFlags(cmd *cobra.Command) func() (*cluster.Config, error) {
	var c cluster.Config
	flags := pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	flags.StringVar(&c.Addr, "cluster-addr", "",
		"join a cluster as the node at this `HOST:PORT`, with the secret in $TROUPE_CLUSTER_SECRET; "+
			"a voter uses the next two ports too")
	flags.StringSliceVar(&c.Peers, "peers", nil, "the cluster `addresses` of the three voters; any other node is a worker")
	flags.StringVar(&c.NATS, "nats", "", "the `URLs` of an existing NATS cluster, in place of --peers")
	flags.StringVar(&c.NATSCredentials, "nats-creds", "", "the credentials `file` for --nats")
	flags.StringVar(&c.CertFile, "cluster-cert", "", "this node's certificate `file`, in place of the secret")
	flags.StringVar(&c.KeyFile, "cluster-key", "", "the `file` with that certificate's key")
	flags.StringVar(&c.CAFile, "cluster-ca", "", "the `file` with the authority that signs the nodes' certificates")
	flags.DurationVar(&c.Lease, "lease", cluster.DefaultLease,
		"how long a node keeps working without a quorum, and how long the others wait for it")
	flags.DurationVar(&c.MaxSkew, "max-skew", cluster.DefaultMaxSkew, "how far a node's clock may be from the others'")
	flags.BoolVar(&c.MoveIn, "move-in", false, "move the sessions of a single node's data folder into the cluster")
	cmd.Flags().AddFlagSet(flags)
	return func() (*cluster.Config, error) {
		given := ""
		flags.VisitAll(func(f *pflag.Flag) {
			if f.Changed {
				given = cmp.Or(given, f.Name)
			}
		})
		switch {
		case given == "":
			return nil, nil
		case c.Addr == "":
			return nil, usagef("--%s is for a node of a cluster, which needs --cluster-addr", given)
		case server.EnvPassword(os.Getenv) == "":
			return nil, usagef("a cluster needs a password for its clients: set TROUPE_PASSWORD to the same value on every node")
		}
		c.Secret = os.Getenv("TROUPE_CLUSTER_SECRET")
		c.Clock = nodeClock()
		return &c, nil
	}
}

// awaitJoin returns once the node is ready, or after joinTimeout.
func awaitJoin(ctx context.Context, s *server.Server) error {
	ctx, cancel := context.WithTimeout(ctx, joinTimeout)
	defer cancel()
	for s.Host.Ready() != nil {
		select {
		case <-time.After(joinPoll):
		case err := <-s.Host.Failed():
			return err
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}
