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
		RunE: f.visiting(func(ctx context.Context, v *visit, args []string) error {
			if err := v.Delete(ctx, args[0]); err != nil {
				return err
			}
			return v.print(map[string]bool{"deleted": true}, "Deleted.\n")
		}),
	}
}
