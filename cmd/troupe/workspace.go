package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/server"
)

func newWorkspaceCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "workspace",
		Short: "Create, look at, push and delete managed workspaces",
		Long: `Create, look at, push and delete managed workspaces: private clones whose files
the host keeps in its journal.

These commands talk to --server, else to the host of the data folder. With no
host running they open the folder themselves, and run no session.`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(
		newWorkspaceCreateCommand(&f), newWorkspaceListCommand(&f), newWorkspaceShowCommand(&f),
		newWorkspacePushCommand(&f), newWorkspaceDeleteCommand(&f),
	)
	return cmd
}

func newWorkspaceCreateCommand(f *sessionFlags) *cobra.Command {
	var (
		n     session.NewWorkspace
		setup string
	)
	cmd := &cobra.Command{
		Use:     "create REPOSITORY",
		Short:   "Clone a repository, by its URL or path, into a new workspace",
		Example: `  troupe workspace create https://example.com/app.git --ref main --setup "npm ci"`,
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&n.Ref, "ref", "", "the `branch`, tag or commit (default: the repository's default branch)")
	cmd.Flags().StringVar(&setup, "setup", "", "the shell `command` that prepares the checkout (default: workspaces.setup)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		n.Repository = absoluteRepository(args[0])
		if cmd.Flags().Changed("setup") {
			n.Setup = &setup
		}
		return f.withHost(cmd, connectOrCreate, func(ctx context.Context, inv *invocation) error {
			w, err := inv.CreateWorkspace(ctx, n)
			if err != nil {
				return err
			}
			return inv.print(w, report.Workspace(w, inv.style))
		})
	}
	return cmd
}

func newWorkspaceListCommand(f *sessionFlags) *cobra.Command {
	var limit uint16
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List workspaces, the newest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().Uint16VarP(&limit, "limit", "n", 100, "list at most this `number` of workspaces")
	list := f.runWithHost(func(ctx context.Context, inv *invocation, _ []string) error {
		found, err := inv.Workspaces(ctx, int(limit)+1)
		if err != nil {
			return err
		}
		switch {
		case len(found) > int(limit):
			found = found[:limit]
			defer fmt.Fprintln(inv.stderr, "There are more. Raise --limit to see them.")
		case len(found) == 0:
			fmt.Fprintln(inv.stderr, "No workspaces.")
		}
		return inv.print(found, report.Workspaces(found, inv.style))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := list(cmd, args)
		if !errors.Is(err, server.ErrNoData) {
			return err
		}
		cmd.PrintErrln("No workspaces.")
		if f.isJSON() {
			return report.JSON(cmd.OutOrStdout(), []session.Workspace{})
		}
		return nil
	}
	return cmd
}

func newWorkspaceShowCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:               "show WORKSPACE",
		Short:             "Show a workspace's origin, setup, checkpoint and last push",
		Args:              workspaceArgs(1),
		ValidArgsFunction: f.completeWorkspaces,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			w, err := inv.Workspace(ctx, args[0])
			if err != nil {
				return err
			}
			return inv.print(w, report.Workspace(w, inv.style))
		}),
	}
}

func newWorkspacePushCommand(f *sessionFlags) *cobra.Command {
	var n session.NewPush
	cmd := &cobra.Command{
		Use:               "push WORKSPACE BRANCH",
		Short:             "Commit what is uncommitted, and push it to a branch of the repository",
		Args:              workspaceArgs(2),
		ValidArgsFunction: f.completeWorkspaces,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			n.Branch = args[1]
			push, err := inv.PushWorkspace(ctx, args[0], n)
			if err != nil {
				return err
			}
			for _, note := range push.Notes {
				fmt.Fprintln(inv.stderr, term.Clean(note))
			}
			return inv.print(push, report.Push(push)+"\n")
		}),
	}
	cmd.Flags().StringVarP(&n.Message, "message", "m", "", "the `text` of the commit of what is uncommitted")
	return cmd
}

func newWorkspaceDeleteCommand(f *sessionFlags) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:               "delete WORKSPACE",
		Short:             "Erase a workspace with its files. Its sessions stay readable",
		Args:              workspaceArgs(1),
		ValidArgsFunction: f.completeWorkspaces,
		RunE: f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
			err := inv.DeleteWorkspace(ctx, args[0], force)
			if turn.HasStatus(err, http.StatusConflict) && !force {
				return fmt.Errorf("%w (--force)", err)
			}
			if err != nil {
				return err
			}
			return inv.print(map[string]bool{"deleted": true}, "Deleted.\n")
		}),
	}
	cmd.Flags().BoolVar(&force, "force", false, "stop its sessions, and discard work that is not pushed")
	return cmd
}

// workspaceArgs checks for n arguments, of which the first is a workspace's id.
func workspaceArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || !strings.HasPrefix(args[0], "wsp_") {
			return errors.New("give a workspace's id, as `troupe workspace list` shows it")
		}
		return cobra.ExactArgs(n)(cmd, args)
	}
}

func (f *targetFlags) completeWorkspaces(
	cmd *cobra.Command, args []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return f.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(id, about string)) {
		found, _ := c.Workspaces(ctx, completionSessions)
		for _, w := range found {
			offer(w.ID, w.Repository)
		}
	})
}

// absoluteRepository makes a relative path absolute, since the host has a directory of its own.
// As for git, an address with a colon before its first slash is no path.
func absoluteRepository(address string) string {
	first, _, _ := strings.Cut(address, "/")
	if address == "" || strings.Contains(first, ":") {
		return address
	}
	absolute, err := filepath.Abs(address)
	if err != nil {
		return address // The host says that it needs an absolute path.
	}
	return absolute
}
