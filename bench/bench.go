// Package bench is the load harness behind "troupe bench". It runs one workload
// over the same HTTP calls on Troupe and on OpenCode, and reports both.
//
// A figure is reported only if every turn behind it succeeded and every event
// arrived. All load goes to loopback, and what a run makes is removed when its
// context ends. docs/reference/bench.md describes the workloads.
package bench

import (
	"encoding/json"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"github.com/troupe/troupe/bench/internal/provider"
	"github.com/troupe/troupe/bench/internal/report"
	"github.com/troupe/troupe/bench/internal/server"
	"github.com/troupe/troupe/bench/internal/workload"
)

// NewCommand returns the "bench" command, which belongs right under the root.
//
// newServe makes the program's "serve" command, with its journal on the given file system.
// That becomes a hidden subcommand, through which the harness runs this executable as the server.
func NewCommand(newServe func(vfs.FS) *cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a host under load, alone or beside OpenCode",
		Long: `Each workload starts a scripted model and a server, loads the server on loopback,
and checks every turn and event. A run with a failure exits with 1.`,
		Example: `  troupe bench turns
  troupe bench all --against "$(which opencode)" --json run.json --html run.html
  troupe bench compare before.json after.json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	for _, w := range workload.All() {
		cmd.AddCommand(newWorkloadCommand(w))
	}
	cmd.AddCommand(newAllCommand(), newCompareCommand(), newConfigCommand(), instrumented(newServe))
	return cmd
}

func instrumented(newServe func(vfs.FS) *cobra.Command) *cobra.Command {
	var disk server.Disk
	serve := newServe(disk.Wrap(vfs.Default))
	serve.Hidden = true
	serve.Flags().DurationVar(&disk.SyncDelay, "sync-delay", 0, "time added to each sync")
	serve.PreRunE = func(*cobra.Command, []string) error { return server.Instrument(&disk) }
	return serve
}

func newCompareCommand() *cobra.Command {
	var out outputs
	cmd := &cobra.Command{
		Use:   "compare A.json B.json",
		Short: "Show how run B differs from run A",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			a, err := report.Read(args[0])
			if err != nil {
				return err
			}
			b, err := report.Read(args[1])
			if err != nil {
				return err
			}
			both, err := report.Compare(a, b)
			if err != nil {
				return err
			}
			return out.write(cmd.OutOrStdout(), both)
		},
	}
	out.register(cmd.Flags())
	return cmd
}

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Print the config that a server needs to be loaded with --url",
		Args:  cobra.NoArgs,
	}
	port := modelPortFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		out := json.NewEncoder(cmd.OutOrStdout())
		out.SetIndent("", "  ")
		return out.Encode(provider.Config(*port))
	}
	return cmd
}
