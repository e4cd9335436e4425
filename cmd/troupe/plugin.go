package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/server"
)

func newPluginCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "plugin",
		Short: "Look at a directory's plugins",
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(newPluginListCommand(&f))
	return cmd
}

func newPluginListCommand(f *sessionFlags) *cobra.Command {
	var directory string
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the plugins in order, with their states and errors",
		Long: `List a directory's plugins in order, with their states and errors.

This talks to --server, else to the host of the data folder. With no host running
it loads the plugins itself, and runs no model and no tool.`,
		Example:           "  troupe plugin list --dir ~/code/shop",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&directory, "dir", ".", "list the plugins of this `directory`")
	must(cmd.MarkFlagDirname("dir"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return f.withHost(cmd, connectOrCreate, func(ctx context.Context, inv *invocation) error {
			return inv.listPlugins(ctx, directory)
		})
	}
	return cmd
}

func (inv *invocation) listPlugins(ctx context.Context, directory string) error {
	directory, err := filepath.Abs(directory)
	if err != nil {
		return err
	}
	list, err := pluginsOf(ctx, inv.Connection, directory)
	if err != nil {
		return err
	}
	if len(list) == 0 {
		fmt.Fprintln(inv.stderr, `No plugins. A workspace's plugins load only if it is in the config's "trusted_workspaces".`)
	}
	return inv.print(list, report.Plugins(list, inv.style))
}

func pluginsOf(ctx context.Context, c *server.Connection, directory string) ([]protocol.Plugin, error) {
	var list protocol.Located[[]protocol.Plugin]
	query := url.Values{"location[directory]": {directory}}
	err := c.Call(ctx, http.MethodGet, "/api/plugin?"+query.Encode(), nil, &list)
	return list.Data, err
}

// failedPlugins returns a line for each plugin of directory that has failed.
func failedPlugins(ctx context.Context, c *server.Connection, directory string) (lines []string) {
	list, _ := pluginsOf(ctx, c, directory) // The turn reports a host or a directory that does not answer.
	for _, p := range list {
		if p.State.Error != "" {
			name := cmp.Or(p.ID, p.Source.Path, p.Source.Target)
			lines = append(lines, fmt.Sprintf("The plugin %s has failed: %s", name, p.State.Error))
		}
	}
	return lines
}
