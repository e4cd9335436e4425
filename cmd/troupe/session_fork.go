package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/term"
)

func newForkCommand(f *sessionFlags) *cobra.Command {
	var how client.ForkOptions
	cmd := &cobra.Command{
		Use:   "fork SESSION",
		Short: "Copy a session's messages into a new session",
		Long: `Copy a session's messages into a new session.

The fork works in the same directory. In a managed workspace, --files gives it a
workspace of its own instead, with the files as they were at that step.`,
		Example:           "  troupe session fork --files --before msg_... ses_...",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
	}
	cmd.Flags().StringVar(&how.Before, "before", "", "the first `message` to leave out (default: copy all)")
	cmd.Flags().BoolVar(&how.Files, "files", false, "give the fork its own copy of the files")
	cmd.RunE = f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
		fork, err := inv.Fork(ctx, args[0], how)
		if err != nil {
			return err
		}
		return inv.print(fork, fmt.Sprintf("Forked as %s, in %s.\n", fork.ID, term.Clean(fork.Location.Directory)))
	})
	return cmd
}
