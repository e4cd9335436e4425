package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/front/protocol"
)

func newResumeCommand(f *sessionFlags) *cobra.Command {
	var release bool
	cmd := &cobra.Command{
		Use:   "resume SESSION",
		Short: "Resume a session that is unknown, quarantined or has queued prompts",
		Long: `Resume a session that is unknown, quarantined or has queued prompts, or a turn
that a broken config file has stopped.

Check the workspace first. A call whose outcome is in doubt is not run again:
the model is told about it.`,
		Example:           "  troupe session resume --release ses_...",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().BoolVar(&release, "release", false, "lift a quarantine")
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		resumed, err := inv.Resume(ctx, args[0], release)
		if err != nil {
			return err
		}
		if !resumed {
			return inv.print(protocol.Resumed{}, "The session had nothing to resume.\n")
		}
		defer inv.noteNoHost("the session cannot go on yet.")
		return inv.print(protocol.Resumed{Resumed: true}, "Resumed.\n")
	})
	return cmd
}
