package main

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/port"
)

const clusterPath = "/api/troupe/cluster"

func newClusterCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Look at a cluster's nodes, and drain one",
		Long: `Look at a cluster's nodes, and drain one.

These commands talk to --server, else to the node of the data folder.`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(&cobra.Command{
		Use:   "status",
		Short: "List the nodes, and the leaders of the log",
		Args:  cobra.NoArgs,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
			st, err := inv.clusterStatus(ctx)
			if err != nil {
				return err
			}
			return inv.print(st, report.Cluster(st))
		}),
	}, newDrainCommand(&f))
	return cmd
}

func (inv *invocation) clusterStatus(ctx context.Context) (port.Status, error) {
	var reply protocol.Data[port.Status]
	err := inv.Call(ctx, http.MethodGet, clusterPath, nil, &reply)
	return reply.Data, err
}
