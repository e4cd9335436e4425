package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/port"
)

const (
	drainPath = clusterPath + "/drain"
	drainPoll = 200 * time.Millisecond
	// Progress is shown when it changes, but at most every minProgressGap, and at
	// least every maxProgressGap.
	minProgressGap = time.Second
	maxProgressGap = 30 * time.Second
)

func newDrainCommand(f *sessionFlags) *cobra.Command {
	var deadline time.Duration
	cmd := &cobra.Command{
		Use:   "drain [NODE]",
		Short: "Move a node's sessions to the other nodes, and wait for that",
		Long: `Move a node's sessions to the other nodes, and wait for that.

NODE is a cluster address; the default is the node that is asked. Running tools
finish first, however long they take, unless --deadline is given. Background jobs
are ended. The command shows what it waits for, and lists what was killed.

The node goes on answering requests and keeping its replica, fails /readyz, and
takes no sessions until it is restarted. Ctrl-C leaves the drain running. Run the
command again to follow it, or to give it another deadline.`,
		Example: `  troupe cluster drain 10.0.0.2:7100 --server http://10.0.0.1:4096
  troupe cluster drain --deadline 10m`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().DurationVar(&deadline, "deadline", 0,
		"kill the tools that still run after this `time`, such as 10m (default: wait for them)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var request port.Drain
		if deadline < 0 {
			return usagef("--deadline is %v, which is in the past", deadline)
		}
		if cmd.Flags().Changed("deadline") {
			request.Deadline = deadline.String()
		}
		return f.withHost(cmd, connectPassively, func(ctx context.Context, inv *invocation) error {
			st, err := inv.clusterStatus(ctx)
			if err != nil {
				return err
			}
			request.Node = st.Self
			if len(args) > 0 {
				request.Node = args[0]
			}
			if err := inv.Call(ctx, http.MethodPost, drainPath, request, nil); err != nil {
				return err
			}
			return inv.followDrain(ctx, request.Node)
		})
	}
	return cmd
}

// followDrain shows a node's progress on stderr until it is drained.
func (inv *invocation) followDrain(ctx context.Context, address string) error {
	var shown []port.ToolRun
	var shownAt time.Time
	began := time.Now()
	for {
		var reply protocol.Data[port.DrainStatus]
		if err := inv.Call(ctx, http.MethodGet, drainPath+"/"+url.PathEscape(address), nil, &reply); err != nil {
			return fmt.Errorf("cannot tell whether %s has finished its drain: %w", address, err)
		}
		st := reply.Data
		if st.State == port.Drained {
			return inv.print(st, report.Drained(st))
		}
		if st.State != port.Draining {
			return fmt.Errorf("%s was restarted before its drain had finished, and is %s", address, st.State)
		}
		gap := maxProgressGap
		if !slices.Equal(st.Running, shown) {
			gap = minProgressGap
		}
		if time.Since(shownAt) >= gap {
			fmt.Fprint(inv.stderr, report.Draining(st, time.Since(began)))
			shown = st.Running
			shownAt = time.Now()
		}
		if !await.Sleep(ctx, drainPoll) {
			return context.Cause(ctx)
		}
	}
}
