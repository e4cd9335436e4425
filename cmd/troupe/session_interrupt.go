package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newInterruptCommand(f *sessionFlags) *cobra.Command {
	var how client.InterruptOptions
	cmd := &cobra.Command{
		Use:   "interrupt SESSION",
		Short: "Stop a session's work, and print the receipt",
		Long: `Stop a session's work, wait until it has stopped, and print the receipt.

Queued prompts stay queued until you resume the session or send a new prompt.
Background work keeps running.`,
		Example:           "  troupe session interrupt ses_... --drop --all",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().BoolVar(&how.Drop, "drop", false, "discard pending prompts")
	cmd.Flags().BoolVar(&how.All, "all", false, "end background work too")
	cmd.Flags().BoolVar(&how.Resume, "resume", false, "then go on with pending steering prompts")
	cmd.MarkFlagsMutuallyExclusive("drop", "resume")
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		receipt, err := inv.Cancel(ctx, args[0], how)
		if err != nil {
			return err
		}
		text := "The session had no work to stop."
		if receipt != nil {
			text = report.Receipt(*receipt)
		}
		return inv.print(struct {
			Interrupted bool             `json:"interrupted"`
			Receipt     *session.Receipt `json:"receipt,omitempty"`
		}{receipt != nil, receipt}, text+"\n")
	})
	return cmd
}
