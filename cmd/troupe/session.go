package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/term"
	"github.com/troupe/troupe/internal/server"
)

const (
	completionTimeout  = 2 * time.Second
	completionSessions = 200
	completionWidth    = 60

	giveID = "give the id of a session or of a task, as `troupe session list` and `troupe task list` show them"
)

// sessionFlags are the flags of every command that talks to a host and prints a result.
type sessionFlags struct {
	targetFlags
	isJSON func() bool
}

func newSessionCommand() *cobra.Command {
	var f sessionFlags
	cmd := &cobra.Command{
		Use:   "session",
		Short: "Look at sessions, and stop, resume, answer, move or delete them",
		Long: `Look at sessions, and stop, resume, answer, move or delete them.

These commands talk to --server, else to the host of the data folder. With no
host running they open the folder themselves, and only wait runs models and tools.`,
	}
	f.register(cmd)
	f.isJSON = formatFlag(cmd)
	cmd.AddCommand(
		newListCommand(&f), newShowCommand(&f), newLogCommand(&f), newInterruptCommand(&f),
		newResumeCommand(&f), newApproveCommand(&f), newDeleteCommand(&f), newExportCommand(&f), newImportCommand(&f),
		newSessionBudgetCommand(&f), newDiffCommand(&f), newForkCommand(&f), newWaitCommand(&f),
	)
	return cmd
}

// invocation is one run of a command: its connection to a host, and where its output goes.
type invocation struct {
	*server.Connection
	stdout, stderr io.Writer
	style          term.Style
	json           bool
}

// runWithHost returns a RunE that calls do with a connection.
func (f *sessionFlags) runWithHost(
	do func(ctx context.Context, inv *invocation, args []string) error,
) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return f.withHost(cmd, connectPassively, func(ctx context.Context, inv *invocation) error { return do(ctx, inv, args) })
	}
}

// runWithSession is runWithHost for a command whose first argument names a session. If it is a
// task's id, do gets the id of that task's session in its place.
func (f *sessionFlags) runWithSession(
	do func(ctx context.Context, inv *invocation, args []string) error,
) func(*cobra.Command, []string) error {
	return f.runWithHost(func(ctx context.Context, inv *invocation, args []string) error {
		if strings.HasPrefix(args[0], "ses") {
			return do(ctx, inv, args)
		}
		task, err := inv.Task(ctx, session.TaskRef{ID: args[0]})
		if turn.HasStatus(err, http.StatusNotFound) {
			return usagef("there is no task %q: %s", args[0], giveID)
		}
		if err != nil {
			return err
		}
		return do(ctx, inv, append([]string{task.Session}, args[1:]...))
	})
}

type connector func(context.Context, server.Target) (*server.Connection, error)

// withHost connects to a host, calls do, and disconnects.
func (f *sessionFlags) withHost(cmd *cobra.Command, connect connector, do func(context.Context, *invocation) error) error {
	stop, force, release := signalContexts(cmd.Context())
	defer release()
	target, err := f.target(cmd)
	if err != nil {
		return err
	}
	c, err := connect(stop, target)
	if err != nil {
		return err
	}
	inv := &invocation{
		Connection: c,
		stdout:     cmd.OutOrStdout(),
		stderr:     cmd.ErrOrStderr(),
		style:      term.StyleFor(cmd.OutOrStdout()),
		json:       f.isJSON(),
	}
	return errors.Join(addPasswordHint(do(stop, inv)), c.Close(force))
}

// addPasswordHint says where the password comes from, if a server has refused it.
func addPasswordHint(err error) error {
	if turn.HasStatus(err, http.StatusUnauthorized) {
		return fmt.Errorf("%w: set TROUPE_PASSWORD to the server's password or to a token, or sign in with `troupe login`", err)
	}
	return err
}

// connectOrCreate makes the data folder if there is none. Only an active host can
// do that, which is safe because a new folder has nothing to run.
func connectOrCreate(ctx context.Context, target server.Target) (*server.Connection, error) {
	c, err := connectPassively(ctx, target)
	if errors.Is(err, server.ErrNoData) {
		return server.Connect(ctx, target)
	}
	return c, err
}

// connectPassively connects to a running host, or else opens the data folder without
// running any session.
func connectPassively(ctx context.Context, target server.Target) (*server.Connection, error) {
	target.Host.Passive = true
	// Hide the config's warnings, which matter only to someone who runs a host.
	target.Host.Logger = target.Host.Logger.WithOptions(zap.IncreaseLevel(zap.ErrorLevel))
	return server.Connect(ctx, target)
}

// print writes a result in the format that was asked for.
func (inv *invocation) print(value any, text string) error {
	if inv.json {
		return report.JSON(inv.stdout, value)
	}
	_, err := io.WriteString(inv.stdout, text)
	return err
}

// noteNoHost warns, if no host is running, of what that means for this command.
func (inv *invocation) noteNoHost(consequence string) {
	if inv.Own != nil {
		fmt.Fprintf(inv.stderr, "No host is running, so %s Start one with `troupe serve`.\n", consequence)
	}
}

// sessionArg checks for the id of a session or a task, and up to extra more arguments.
func sessionArg(extra int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "" {
			return errors.New(giveID)
		}
		return cobra.MaximumNArgs(1+extra)(cmd, args)
	}
}

func (f *targetFlags) completeSessionArg(
	cmd *cobra.Command, args []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return f.completeSessions(cmd, args, prefix)
}

func (f *targetFlags) completeSessions(
	cmd *cobra.Command, _ []string, prefix string,
) ([]cobra.Completion, cobra.ShellCompDirective) {
	return f.complete(cmd, prefix, func(ctx context.Context, c *client.Client, offer func(id, about string)) {
		sessions, _ := c.Sessions(ctx, client.Filter{}, completionSessions)
		for _, s := range sessions {
			offer(s.ID, report.Title(s))
		}
	})
}

// complete returns the ids that find offers and that start with prefix. A failure only
// means fewer completions.
func (f *targetFlags) complete(
	cmd *cobra.Command, prefix string, find func(ctx context.Context, c *client.Client, offer func(id, about string)),
) (offers []cobra.Completion, _ cobra.ShellCompDirective) {
	const directive = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	target, err := f.target(cmd)
	if err != nil {
		return nil, directive
	}
	c, err := connectPassively(ctx, target)
	if err != nil {
		return nil, directive
	}
	defer c.Close(ctx)
	find(ctx, c.Client, func(id, about string) {
		if strings.HasPrefix(id, prefix) {
			offers = append(offers, cobra.CompletionWithDesc(term.Clean(id), term.Line(about, completionWidth)))
		}
	})
	return offers, directive
}
