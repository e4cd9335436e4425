package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
)

func newUserRemoveCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "remove NAME",
		Short:             "Remove a user: revoke their tokens, forget their secrets and stop their work",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeUsers,
	}
	erase := cmd.Flags().Bool("erase", false, "also erase their sessions and workspaces, with any work that is not pushed")
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		u, err := inv.RemoveUser(ctx, args[0], *erase)
		if err != nil {
			return err
		}
		return inv.print(u, describeRemoval(u))
	})
	return cmd
}

func newUserEraseCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "erase ID",
		Short:             "Erase the sessions and workspaces of a user who has been removed",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			u, err := inv.EraseUser(ctx, args[0])
			if err != nil {
				return err
			}
			return inv.print(u, describeRemoval(u))
		}),
	}
}

func describeRemoval(u client.UserInfo) string {
	const later = "A running host finishes that, and `troupe user list --removed` shows when it has."
	switch {
	case u.Stopping:
		return fmt.Sprintf("Removed %s, but their work has not stopped yet. %s\n", u.ID, later)
	case u.Erasing:
		return fmt.Sprintf("Removed %s, but their data is not erased yet. %s\n", u.ID, later)
	case u.Erased:
		return fmt.Sprintf("Removed %s, and erased their data.\n", u.ID)
	}
	return fmt.Sprintf("Removed %[1]s, and stopped their work. Their data stays until you run `troupe user erase %[1]s`.\n", u.ID)
}
