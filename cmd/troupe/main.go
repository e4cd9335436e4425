// Troupe is a durable host for coding-agent sessions that speaks OpenCode 2's
// HTTP API. Run "troupe help", or read docs/reference/cli.md.
package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/server"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// exitSignal plus a signal's number is how shells report that signal.
	exitSignal = 128
)

// Linux gives a signal to the first thread even if that is stuck in a mount that hangs, and the
// signal then waits as long. So that thread is kept for main, and runs no session's work.
func init() { runtime.LockOSThread() }

func main() {
	// With a handler, a closed pipe fails the write instead of killing a host. Unlike an
	// ignored signal, a handled one is not inherited by tools.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(execute(newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "troupe",
		Short: "A durable host for coding-agent sessions",
		Long: `Troupe runs coding-agent sessions that survive a crash and stop when told to.
It speaks OpenCode 2's HTTP API, so OpenCode's clients work with it.`,
		Example: `  troupe demo                      # see it work, with no key
  troupe run --model ollama/qwen3 "Fix the failing test"
  troupe run --repo . --push fix/build --cost 5 "Fix the build"
  troupe serve                     # a host for any OpenCode client
  troupe session list`,
		// Clients read the first version number as the API's, so that comes first.
		Version:       fmt.Sprintf("(OpenCode API %s) %s", protocol.Version, server.Version),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("troupe {{.Version}}\n")
	root.AddCommand(
		newServeCommand(nil), newRunCommand(), newBatchCommand(), newTaskCommand(), newSessionCommand(), newWorkspaceCommand(),
		newUserCommand(), newLoginCommand(), newLogoutCommand(), newTokenCommand(), newSecretCommand(), newSealCommand(),
		newDayBudgetCommand(), newUsageCommand(), newAuditCommand(),
		newClusterCommand(), newPluginCommand(), newRelayCommand(), newDemoCommand(), newBenchCommand(),
		newBackupCommand(), newRestoreCommand(), newVerifyCommand(), newRepairCommand(), newDoctorCommand(),
	)
	refuseUnknownSubcommands(root)
	return root
}

// refuseUnknownSubcommands gives each group of commands below parent a Run. Without one,
// cobra takes a misspelt subcommand for a request for help.
func refuseUnknownSubcommands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if !cmd.Runnable() {
			cmd.Args = cobra.NoArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
		refuseUnknownSubcommands(cmd)
	}
}

// usageError is a mistake in the command line that cobra cannot see.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// execute runs a command line, reports its error and returns its exit code.
func execute(root *cobra.Command) int {
	// Any error before a command starts to run is a usage error.
	ran := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		ran = err == nil
		return err
	}
	cmd, err := root.ExecuteC()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, syscall.EPIPE) && !isNetwork(err):
		return exitSignal + int(syscall.SIGPIPE)
	}
	root.PrintErrln("troupe:", term.Clean(err.Error()))
	if stopped, ok := errors.AsType[signalError](err); ok {
		return exitSignal + int(stopped.signal)
	}
	if _, ok := errors.AsType[usageError](err); ok || !ran {
		root.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitFailure
}

func isNetwork(err error) bool {
	_, ok := errors.AsType[*net.OpError](err)
	return ok
}
