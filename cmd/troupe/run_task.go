package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
	"github.com/troupe/troupe/cmd/troupe/internal/taskfile"
	"github.com/troupe/troupe/cmd/troupe/internal/turn"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/server"
)

var (
	// taskOnlyFlags make a run a task, which has a new session of its own.
	taskOnlyFlags = []string{"id", "repo", "ref", "setup", "push", "detach", "retry"}
	// limitFlags make it one too, unless it prompts a session that exists or is shared.
	limitFlags = []string{"cost", "timeout", "schema"}
	// turnOnlyFlags keep it from being one.
	turnOnlyFlags = []string{"session", "continue", "relay"}
)

func (f *runFlags) registerTask(cmd *cobra.Command) {
	addTaskFlags(cmd)
	flags := cmd.Flags()
	flags.String("id", "", "the task's `name`: a run with the same one follows that task, and repeats nothing")
	flags.String("cost", "", "stop once the task and its subagents have spent this many US `dollars`")
	flags.BoolVar(&f.detach, "detach", false, "leave the task to the host, and print its session's id")
	flags.BoolVar(&f.retry, "retry", false, "go on with the task of this --id if it has ended without success")
}

// isTask reports whether the flags ask for a task, and refuses those that ask for a plain turn as well.
func isTask(cmd *cobra.Command) (bool, error) {
	changed := cmd.Flags().Changed
	forTask := slices.IndexFunc(taskOnlyFlags, changed)
	forTurn := slices.IndexFunc(turnOnlyFlags, changed)
	switch {
	case forTask >= 0 && forTurn >= 0:
		return false, usagef("--%s starts a task with a session of its own, so it cannot go with --%s",
			taskOnlyFlags[forTask], turnOnlyFlags[forTurn])
	case changed("retry") && !changed("id"):
		return false, usagef("--retry needs the --id of the task")
	}
	return forTask >= 0 || (forTurn < 0 && slices.ContainsFunc(limitFlags, changed)), nil
}

func (f *runFlags) runTask(force, stop context.Context, cmd *cobra.Command, args []string, target server.Target) error {
	task, err := taskFromFlags(cmd, taskfile.Options...)
	if err != nil {
		return err
	}
	if err := taskfile.Check(task); err != nil {
		return usageError{err}
	}
	o, err := f.turnOptions(stop, cmd, args)
	if err != nil {
		return err
	}
	task.Prompt = o.Prompt
	if task.ID == "" {
		task.ID = ids.New("tsk_")
	}
	task.Push = taskfile.Branch(task)
	if f.detach {
		return f.detachTask(force, stop, cmd, target, task)
	}
	if !o.Auto && o.Keyboard != nil {
		task.Approvals = session.AwaitPerson
	}
	return withWorker(force, stop, cmd, target, func(c *server.Connection) error {
		// The first signal must not leave in doubt whether there is a task to cancel.
		started, err := f.startTask(force, c, task)
		if err != nil {
			return err
		}
		return turn.FollowTask(force, stop, c.Client, started, o.Display)
	})
}

func (f *runFlags) startTask(ctx context.Context, c *server.Connection, task session.NewTask) (session.Task, error) {
	if c.Own != nil {
		// Check for a model now, so that a run without one does not use the id up.
		_, noModel := c.Own.Host.DefaultModel()
		if noModel != nil {
			if _, err := c.Task(ctx, session.TaskRef{ID: task.ID}); turn.HasStatus(err, http.StatusNotFound) {
				return session.Task{}, noModel
			}
		}
	}
	if f.retry {
		return c.RetryTask(ctx, task)
	}
	return c.StartTask(ctx, task)
}

// detached is the only line of a run with --detach, in the JSON format.
type detached struct {
	Type    string            `json:"type"`
	Session string            `json:"sessionID"`
	Task    string            `json:"taskID"`
	State   session.TaskState `json:"state"`
	// Host is false if none is running, so that the task only waits for one.
	Host bool `json:"host"`
}

func (f *runFlags) detachTask(force, stop context.Context, cmd *cobra.Command, target server.Target, task session.NewTask) error {
	c, err := connectToQueue(stop, target)
	if err != nil {
		return err
	}
	t, err := f.startTask(stop, c, task)
	if err != nil {
		return errors.Join(explainRefusal(err), c.Close(force))
	}
	waitCommand := turn.Command("session wait", f.hostArguments(), t.Session)
	line := detached{Type: "detached", Session: t.Session, Task: t.ID, State: t.State, Host: c.Own == nil}
	if t.State == session.TaskEnded {
		cmd.PrintErrf("The task has ended already. `%s` shows its result.\n", waitCommand)
	} else {
		noteDetached(cmd, c, "task", waitCommand)
		if !line.Host {
			line.State = session.TaskQueued
		}
	}
	if f.isJSON() {
		err = report.JSON(cmd.OutOrStdout(), line)
	} else {
		_, err = fmt.Fprintln(cmd.OutOrStdout(), t.Session)
	}
	return errors.Join(err, c.Close(force))
}
