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
	cmd.RunE = f.visiting(func(ctx context.Context, v *visit, args []string) error {
		status, err := v.Status(ctx, args[0])
		if err != nil {
			return err
		}
		messages, err := v.Messages(ctx, args[0], int(limit))
		if err != nil {
			return err
		}
		text := report.Status(status, v.style)
		if len(messages) > 0 {
			text += "\n" + report.Messages(messages, v.style)
		}
		if status.State.Busy() {
			defer v.noteNoHost("this is how the last one left the session.")
		}
		return v.print(struct {
			session.Status
			Messages []client.Message `json:"messages"`
		}{status, messages}, text)
	})
	return cmd
}
