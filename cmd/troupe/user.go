package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

func newUserCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "user",
		Short: "Manage a host's users, their rights and their tokens",
		Long: `Manage a host's users, their rights and their tokens. A member can see only
themselves, and manage only their own tokens.

These commands talk to --server, else to the host of the data folder. With no
host running they open the folder themselves, and run no session.`,
		Example: `  troupe user add ada --grant /srv/app --month-cost 200
  troupe user token create ada --label laptop --expires 90d`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(
		newUserAddCommand(&f), newUserListCommand(&f), newUserShowCommand(&f), newUserSetCommand(&f),
		newUserRemoveCommand(&f), newUserEraseCommand(&f),
		newUserGrantCommand(&f), newUserTokenCommand(&f), newUserLinkCommand(&f), newUserUnlinkCommand(&f),
	)
	return cmd
}

func newUserAddCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "add NAME",
		Short:             "Add a user, who is a member unless --role says otherwise",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	settings := newUserFlags(cmd)
	grants := cmd.Flags().StringArray("grant", nil, "a `directory` of the host that the user may work in; repeat it for more")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		n := client.NewUser{Name: args[0], UserChange: settings.change}
		n.Grant, err = absolutePaths(*grants)
		if err != nil {
			return err
		}
		return f.withHost(cmd, connectOrCreate, func(ctx context.Context, inv *invocation) error {
			u, err := inv.AddUser(ctx, n)
			if err == nil && settings.changesBudgets() { // Only now are the defaults known that the flags change.
				u, err = inv.UpdateUser(ctx, u.Name, settings.changeOf(u))
			}
			if err != nil {
				return err
			}
			defer fmt.Fprintf(inv.stderr, "Make a token with `troupe user token create %s`.\n", u.Name)
			return inv.printUser(u)
		})
	}
	return cmd
}

func (inv *invocation) printUser(u client.UserInfo) error {
	return inv.print(u, report.User(u, inv.style))
}

func newUserListCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the users", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	removed := cmd.Flags().Bool("removed", false, "also list those who have been removed")
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
		all, err := inv.Users(ctx, *removed)
		if err != nil {
			return err
		}
		return inv.print(all, report.Users(all, inv.style))
	})
	return cmd
}

func newUserShowCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "show [NAME]",
		Short:             "Show a user's role, directories and limits (default: your own)",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeUsers,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			me, err := inv.Me(ctx)
			u := me.UserInfo
			if err == nil && len(args) > 0 && args[0] != me.Name {
				u, err = inv.User(ctx, args[0])
			}
			if err != nil {
				return err
			}
			return inv.printUser(u)
		}),
	}
}

func newUserSetCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set NAME",
		Short: "Change a user's role, limits or use of the host's keys",
		Long: `Change a user's role, limits or use of the host's keys. Each flag changes one
setting, and a limit of 0 is no limit. Days and months are those of UTC.`,
		Example: `  troupe user set ada --day-cost 20 --running 8 --disk 20GiB
  troupe user set ada --host-keys=false --reset day,disk`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeUsers,
	}
	settings := newUserFlags(cmd)
	cmd.Flags().Func("reset", "return these `settings` to the config's: day, month, running, disk, host-keys", settings.reset)
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		// A reset comes first, so that a flag for one limit of a budget changes the default.
		u, err := inv.UpdateUser(ctx, args[0], settings.change)
		if err == nil && settings.changesBudgets() {
			u, err = inv.UpdateUser(ctx, args[0], settings.changeOf(u))
		}
		if err != nil {
			return err
		}
		return inv.printUser(u)
	})
	return cmd
}

func newUserGrantCommand(f *sessionFlags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "grant NAME DIRECTORY...",
		Short: "Let a member work in directories of the host, or withdraw that",
		Args:  cobra.MinimumNArgs(2),
	}
	withdraw := cmd.Flags().Bool("withdraw", false, "take the directories away")
	cmd.RunE = f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		paths, err := absolutePaths(args[1:])
		if err != nil {
			return err
		}
		change := client.UserChange{Grant: paths}
		if *withdraw {
			change = client.UserChange{Withdraw: paths}
		}
		u, err := inv.UpdateUser(ctx, args[0], change)
		if err != nil {
			return err
		}
		return inv.printUser(u)
	})
	return cmd
}

func absolutePaths(paths []string) (absolute []string, err error) {
	for _, path := range paths {
		if path == "" { // An unset variable must not grant the working directory.
			return nil, usagef("a directory's path is empty")
		}
		path, err = filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		absolute = append(absolute, path)
	}
	return absolute, nil
}

func (f *targetFlags) completeUsers(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return f.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(id, about string)) {
		all, _ := c.Users(ctx, false)
		for _, u := range all {
			offer(u.Name, u.Role)
		}
	})
}
