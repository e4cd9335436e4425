package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/report"
	"github.com/troupe/troupe/internal/seam"
)

const (
	clusterPath = "/api/troupe/cluster"
	drainPoll   = 100 * time.Millisecond
)

func newClusterCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Look at a cluster's nodes, and drain one",
		Long: `Look at a cluster's nodes, and drain one.

These commands talk to --server, else to the node of the data folder.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:   "status",
		Short: "List the nodes, and the leaders of the log",
		Args:  cobra.NoArgs,
		RunE: f.visiting(func(ctx context.Context, v *visit, _ []string) error {
			st, err := v.clusterStatus(ctx)
			if err != nil {
				return err
			}
			return v.print(st, report.Cluster(st))
		}),
	}, &cobra.Command{
		Use:   "drain [NODE]",
		Short: "Have a node hand its sessions over, and wait until it has",
		Long: `Have a node hand its sessions over, and wait until it has.

NODE is a cluster address; the default is the node that is asked. Running tools
may finish first. The node goes on answering requests and keeping its replica,
fails /readyz, and takes no sessions until it is restarted.`,
		Example: "  troupe cluster drain 10.0.0.2:7100 --server http://10.0.0.1:4096",
		Args:    cobra.MaximumNArgs(1),
		RunE:    f.visiting(drainNode),
	})
	return cmd
}

func (v *visit) clusterStatus(ctx context.Context) (seam.Status, error) {
	var reply protocol.Data[seam.Status]
	err := v.Call(ctx, http.MethodGet, clusterPath, nil, &reply)
	return reply.Data, err
}

func drainNode(ctx context.Context, v *visit, args []string) error {
	st, err := v.clusterStatus(ctx)
	if err != nil {
		return err
	}
	address := append(args, st.Self)[0]
	err = v.Call(ctx, http.MethodPost, clusterPath+"/drain", seam.Drain{Node: address}, nil)
	for ; err == nil; st, err = v.clusterStatus(ctx) {
		if i := slices.IndexFunc(st.Nodes, func(n seam.NodeStatus) bool {
			return n.Address == address && (n.State == seam.Drained || n.State == seam.Down)
		}); i >= 0 {
			return v.print(st.Nodes[i], fmt.Sprintf("%s is %s.\n", address, st.Nodes[i].State))
		}
		select {
		case <-time.After(drainPoll):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}
