package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newShowCommand(f *sessionFlags) *cobra.Command {
	var limit uint16
	cmd := &cobra.Command{
		Use:               "show SESSION",
		Short:             "Say where a session stands, why, and what to do next",
		Example:           "  troupe session show ses_... --messages 30",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().Uint16Var(&limit, "messages", 10, "show this `number` of the latest messages")
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		status, err := inv.Status(ctx, args[0])
		if err != nil {
			return err
		}
		messages, err := inv.Messages(ctx, args[0], int(limit))
		if err != nil {
			return err
		}
		text := report.Status(status, inv.style)
		if len(messages) > 0 {
			text += "\n" + report.Messages(messages, inv.style)
		}
		if status.State.Busy() {
			defer inv.noteNoHost("this is the state from when it stopped.")
		}
		return inv.print(struct {
			session.Status
			Messages []client.Message `json:"messages"`
		}{status, messages}, text)
	})
	return cmd
}
