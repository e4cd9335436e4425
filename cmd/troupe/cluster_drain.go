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
		Short: "Have a node hand its sessions over, and wait until it has",
		Long: `Have a node hand its sessions over, and wait until it has.

NODE is a cluster address; the default is the node that is asked. Running tools
finish first, however long they take, unless --deadline is given. Background jobs
are ended. The command shows what it waits for, and names all that was killed.

The node goes on answering requests and keeping its replica, fails /readyz, and
takes no sessions until it is restarted. Ctrl-C leaves the drain running. Run the
command again to follow it, or to give it another deadline.`,
		Example: `  troupe cluster drain 10.0.0.2:7100 --server http://10.0.0.1:4096
  troupe cluster drain --deadline 10m`,
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().DurationVar(&deadline, "deadline", 0, "kill the tools that still run after this `time`, such as 10m (default: wait for them)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var order port.Drain
		if deadline < 0 {
			return usagef("--deadline is %v, which is in the past", deadline)
		}
		if cmd.Flags().Changed("deadline") {
			order.Deadline = deadline.String()
		}
		return f.visit(cmd, connectPassively, func(ctx context.Context, v *visit) error {
			st, err := v.clusterStatus(ctx)
			if err != nil {
				return err
			}
			order.Node = append(args, st.Self)[0]
			if err := v.Call(ctx, http.MethodPost, drainPath, order, nil); err != nil {
				return err
			}
			return v.followDrain(ctx, order.Node)
		})
	}
	return cmd
}

// followDrain shows a node's progress on stderr until it is drained.
func (v *visit) followDrain(ctx context.Context, address string) error {
	var shown []port.ToolRun
	var shownAt time.Time
	began := time.Now()
	for {
		var reply protocol.Data[port.DrainStatus]
		if err := v.Call(ctx, http.MethodGet, drainPath+"/"+url.PathEscape(address), nil, &reply); err != nil {
			return fmt.Errorf("%s was not seen to finish its drain: %w", address, err)
		}
		st := reply.Data
		if st.State == port.Drained {
			return v.print(st, report.Drained(st))
		}
		if st.State != port.Draining {
			return fmt.Errorf("%s was restarted before its drain had finished, and is %s", address, st.State)
		}
		gap := maxProgressGap
		if !slices.Equal(st.Running, shown) {
			gap = minProgressGap
		}
		if time.Since(shownAt) >= gap {
			fmt.Fprint(v.stderr, report.Draining(st, time.Since(began)))
			shown, shownAt = st.Running, time.Now()
		}
		if !await.Sleep(ctx, drainPoll) {
			return context.Cause(ctx)
		}
	}
}
