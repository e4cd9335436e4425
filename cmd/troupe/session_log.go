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
		Long:  "Print a session's journal, an event to a line. Only the JSON format has the events whole.",
		Example: `  troupe session log ses_... --follow
  troupe session log ses_... --after 41 --format json`,
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().Uint32Var(&after, "after", 0, "begin after this sequence `number`")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new events")
	cmd.RunE = f.visiting(func(ctx context.Context, v *visit, args []string) error {
		var from uint64
		if cmd.Flags().Changed("after") {
			from = uint64(after) + 1
		}
		if follow {
			defer v.noteNoHost("there is nothing to follow.")
		}
		for e, err := range v.Log(ctx, args[0], from, follow && v.Own == nil) {
			if err == nil {
				err = v.print(e, report.LogEntry(e, v.style))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}
