package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/server"
)

func newWaitCommand(f *sessionFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "wait SESSION|TASK",
		Short: "Follow a task or a session's turn to its end, as run does",
		Long: `Follow a task, or a session's latest turn, from its start to its end. The output
and the exit code are those of run, also if it is long over.

With no host running, wait runs the work itself. Ctrl-C leaves the work alone.`,
		Example:           "  troupe session wait ci-1234 --format json | tail -n 1",
		Args:              sessionArg(0),
		ValidArgsFunction: f.completeSessionArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			o := f.display(cmd, f.isJSON())
			o.Watch = true
			var found work
			return f.await(cmd,
				func(ctx context.Context, c *client.Client) (over bool, err error) {
					found, err = findWork(ctx, c, args[0])
					return found.over, err
				},
				func(force, stop context.Context, c *server.Connection) error {
					if found.task != nil {
						return turn.FollowTask(force, stop, c.Client, *found.task, o)
					}
					return turn.Watch(force, stop, c.Client, found.session, o)
				})
		},
	}
}

// await calls find, and then follow. If the work is not over, it gives follow a host that
// runs it. Otherwise it starts none, since that would also run everyone else's work.
func (f *sessionFlags) await(
	cmd *cobra.Command,
	find func(context.Context, *client.Client) (over bool, err error),
	follow func(force, stop context.Context, c *server.Connection) error,
) error {
	stop, force, release := signalContexts(cmd.Context())
	defer release()
	target, err := f.target(cmd)
	if err != nil {
		return err
	}
	c, err := connectPassively(stop, target)
	if err != nil {
		return err
	}
	if c.Own == nil {
		c.AwaitRestart(stop, func() { cmd.PrintErrln("The host is shutting down. Waiting for it to come back.") })
	}
	over, err := find(stop, c.Client)
	if err == nil && over {
		err = follow(force, stop, c)
	}
	err = errors.Join(explainRefusal(err), c.Close(force))
	if err != nil || over {
		return err
	}
	return withWorker(force, stop, cmd, target, func(c *server.Connection) error { return follow(force, stop, c) })
}

// work is what an id on the command line stands for.
type work struct {
	session string
	// task is nil for a plain session, and for one that has gone on since its task's end.
	task *session.Task
	over bool
}

// findWork looks id up as a session's, and then as a task's.
func findWork(ctx context.Context, c *client.Client, id string) (work, error) {
	if strings.HasPrefix(id, "ses") {
		found, err := findSession(ctx, c, id)
		if !turn.HasStatus(err, http.StatusNotFound) {
			return found, err
		}
	}
	task, err := c.Task(ctx, session.TaskRef{ID: id})
	if turn.HasStatus(err, http.StatusNotFound) {
		return work{}, fmt.Errorf("%q was not found among the sessions and the tasks. For a task of a batch, give its session", id)
	}
	return workOf(task), err
}

func workOf(t session.Task) work {
	return work{session: t.Session, task: &t, over: t.State == session.TaskEnded}
}

func findSession(ctx context.Context, c *client.Client, id string) (work, error) {
	task, err := c.TaskOf(ctx, id)
	if err != nil && !turn.HasStatus(err, http.StatusNotFound) {
		return work{}, err
	}
	hasTask := err == nil && task.Session == id // A subagent's task is its parent's.
	if hasTask && task.State != session.TaskEnded {
		return workOf(task), nil
	}
	status, err := c.Status(ctx, id)
	if hasTask && turn.HasStatus(err, http.StatusNotFound) {
		return workOf(task), nil
	}
	if err != nil {
		return work{}, err
	}
	if hasTask && status.Info.Busy <= task.Ended && !status.State.Busy() {
		return workOf(task), nil
	}
	return work{session: id, over: !status.State.Busy()}, nil
}
