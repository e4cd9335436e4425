package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newLogCommand(f *sessionFlags) *cobra.Command {
	var (
		after  uint32
		follow bool
	)
	cmd := &cobra.Command{
		Use:   "log SESSION",
		Short: "Print a session's journal",
		Long:  "Print a session's journal, one event per line. Long events are cut, except with --format json.",
		Example: `  troupe session log ses_... --follow
  troupe session log ses_... --after 41 --format json`,
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().Uint32Var(&after, "after", 0, "begin after this sequence `number`")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new events")
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		var from uint64
		if cmd.Flags().Changed("after") {
			from = uint64(after) + 1
		}
		if follow {
			defer inv.noteNoHost("there is nothing to follow.")
		}
		for e, err := range inv.Log(ctx, args[0], from, follow && inv.Own == nil) {
			if err == nil {
				err = inv.print(e, report.LogEntry(e, inv.style))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}
