package main

import (
	"context"

	"github.com/spf13/cobra"
)

func newDeleteCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "delete SESSION",
		Short:             "Stop all of a session's work, and erase it with its children",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
		RunE: f.runWithSession(func(ctx context.Context, inv *invocation, args []string) error {
			if err := inv.Delete(ctx, args[0]); err != nil {
				return err
			}
			return inv.print(map[string]bool{"deleted": true}, "Deleted.\n")
		}),
	}
}
