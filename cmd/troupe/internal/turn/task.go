package turn

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

// taskFollower shows a task: the turns of its session as they happen, and then its result.
type taskFollower struct {
	*follower
	task session.Task
	// whole is true if all of its session has been shown.
	whole bool
}

// FollowTask shows a task from its start to its end, however much of it is over. It succeeds
// only if the task has. When stop ends, it cancels the task and waits for that unless ctx
// ends too, or with [Display.Watch] leaves it running.
func FollowTask(ctx, stop context.Context, c *client.Client, t session.Task, d Display) error {
	f := &taskFollower{follower: newFollower(c, Options{Display: d}, t.Session), task: t}
	f.hostAnswers = t.Approvals != session.AwaitPerson
	f.hostEnds = true
	f.out.onlyResult = t.HasSchema
	f.print(entry{Type: startEntry, Prompt: t.Prompt, Task: t.ID})

	err := f.show(ctx, stop)
	if stop.Err() != nil && f.task.State != session.TaskEnded {
		err = context.Cause(stop)
		if !d.Watch {
			return f.cancel(ctx, err)
		}
	}
	if f.task.State != session.TaskEnded {
		return f.leave(err)
	}
	return f.report(nil)
}

// show returns once the task has ended, or with the reason why it cannot be followed any further.
func (f *taskFollower) show(ctx, stop context.Context) error {
	if f.task.Reason != "" && !f.out.json {
		f.out.note(f.out.style.Dim("Queued. " + f.task.Reason))
	}
	if f.task.State == session.TaskPreparing && f.task.Workspace != "" && f.out.live && !f.out.json {
		f.out.note(f.out.style.Dim("Preparing the workspace."))
	}
	for f.task.State == session.TaskQueued || f.task.State == session.TaskPreparing {
		next, err := f.client.NextTask(stop, f.task)
		if err != nil {
			return err
		}
		f.task = next
	}

	waiting, stopWaiting := context.WithCancel(stop)
	defer stopWaiting()
	t, streamErr := f.openStream(stop)
	var ended session.Task
	var waitErr error
	waited := make(chan struct{})
	go func() {
		defer close(waited)
		ended, waitErr = f.client.WaitTask(waiting, f.task.TaskRef)
		switch {
		case t == nil:
		case waitErr == nil:
			t.Finish()
		default:
			t.Detach()
		}
	}()
	if t != nil {
		streamErr = f.pump(ctx, stop, t)
		t.Detach()
	}
	if f.out.err != nil { // Nobody reads the answer any more.
		return f.out.err
	}
	if streamErr != nil && stop.Err() == nil && !errors.Is(streamErr, client.ErrClosed) {
		f.print(entry{Type: skippedEntry, Error: "The task's steps cannot be shown: " + streamErr.Error()})
	}
	f.whole = t != nil && streamErr == nil
	<-waited
	if waitErr == nil {
		f.task = ended
	}
	return waitErr
}

// openStream follows the task's session. It returns nil if the task has none, or if the
// session has gone on with other prompts since the task's end.
func (f *taskFollower) openStream(ctx context.Context) (*client.Turn, error) {
	if f.task.State != session.TaskRunning {
		s, err := f.client.Session(ctx, f.session)
		if HasStatus(err, http.StatusNotFound) {
			return nil, nil
		}
		if err == nil && f.task.Ended != 0 && s.Time.Busy > f.task.Ended {
			return nil, nil
		}
	}
	return f.client.FollowAll(ctx, f.session)
}

// cancel stops the task, and returns cause once it has ended without success.
func (f *taskFollower) cancel(ctx context.Context, cause error) error {
	f.noteStop("Stopping the task.")
	_, err := f.client.CancelTask(ctx, f.task.TaskRef)
	if err != nil {
		return f.leave(err)
	}
	ended, err := f.client.WaitTask(ctx, f.task.TaskRef)
	if err != nil {
		return f.leave(err)
	}
	f.task = ended
	return f.report(cause)
}

// leave ends the output of a task that is not known to have ended.
func (f *taskFollower) leave(cause error) error {
	err := fmt.Errorf("%w\nThe task is not over. Pick it up with `%s`", cause, f.command("session wait", f.session))
	if HasStatus(cause, http.StatusNotFound) {
		err = fmt.Errorf("the task was deleted: %w", cause)
	}
	return f.printEnd(report.End{Session: f.session, Task: f.task.ID, Error: err.Error()}, err)
}

// report prints the result of a task that has ended. Unless the task has succeeded, it returns an
// error: cause, if that is set.
func (f *taskFollower) report(cause error) error {
	t := f.task
	f.flush()
	if !f.whole && t.Answer != "" && t.Answer != f.said {
		f.print(entry{Type: textEntry, Text: t.Answer})
	}
	last := report.TaskEnd(t)
	if !f.out.json {
		f.out.note(report.TaskSummary(t, f.out.style))
	}
	if t.Outcome == session.Succeeded {
		return f.printEnd(last, nil)
	}
	if cause == nil {
		cause = errors.New(last.Error)
	}
	return f.printEnd(last, cause)
}
