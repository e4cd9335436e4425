package task

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

const (
	// pushGrace is how long a push may take however little is left of the task's timeout.
	pushGrace = time.Minute
	// lingerTime is how long those who wait for a task can learn that a deletion has ended it.
	lingerTime = time.Minute
)

// finish stops all that is left of a task's work, pushes it if it has succeeded, and writes the result.
func (d driver) finish(ctx context.Context) error {
	t := d.t
	if err := d.stopSessions(naming(ctx, t.By)); err != nil {
		return err
	}
	unmade := t.Location == nil && t.Workspace != ""
	if unmade { // A clone or a setup command may still be running.
		if err := d.deleteWorkspace(ctx); err != nil {
			return err
		}
	}
	result := t.TaskResult
	if result.Outcome == session.Succeeded && t.Spec.Push != "" {
		if err := d.push(ctx, &result); err != nil {
			return err
		}
	}
	prompted, err := d.complete(ctx, &result)
	if err != nil {
		return err
	}
	now := d.now()
	return d.update(ctx, func(t *task) {
		t.State = session.TaskEnded
		t.Ended = now
		t.TaskResult = result
		t.Prompted = t.Prompted || prompted
		t.Unannounced = d.o.Announce != nil
		if unmade {
			t.Workspace = ""
		}
	})
}

// stopSessions interrupts the session and each subagent, parents first, with their background
// jobs. It returns once all have stopped.
func (d driver) stopSessions(ctx context.Context) error {
	if d.t.Location == nil {
		return nil
	}
	err := d.visitTree(ctx, d.t.Session, func(string) {}, func(state *lifecycle.State) error {
		_, err := d.o.StopChildren(ctx, []string{state.Info.ID}, true)
		return err
	})
	return unlessDamaged(err)
}

// push writes what has come of the push into the result.
func (d driver) push(ctx context.Context, result *session.TaskResult) error {
	t := d.t
	// A workspace whose node has died cannot be claimed for a while, which is no fault of the push.
	if err := d.o.Workspaces.Claim(t.Workspace); err != nil && !errors.Is(err, session.ErrUnknownWorkspace) {
		return err
	}
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	defer d.o.Clock.AfterFunc(max(pushGrace, t.timeLeft(d.now(), maxTimeout)), cancel)()

	request := session.NewPush{ID: t.runKey(), Branch: t.Spec.Push, Message: t.Title + "\n\nTroupe-Task: " + t.ID}
	var pushed session.Push
	refusal, err := d.tryRemote(limited, func() (err error) {
		pushed, err = d.o.Workspaces.Push(limited, t.Workspace, request)
		return err
	})
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		refusal = errors.New("the task's time was up before the repository had answered")
	} else if err != nil {
		return err
	}
	if refusal != nil {
		v := failed(session.FailurePush, fmt.Sprintf("The work is done, and stays in its workspace, but was not pushed: %s\n"+
			"Once that is put right, `troupe session resume %s` pushes it. For another branch, run `troupe workspace push %s BRANCH`.",
			d.describe(refusal), t.Session, t.Workspace))
		result.Outcome = v.Outcome
		result.Failure = v.Failure
		return nil
	}
	result.Warnings = pushed.Notes
	if pushed.Unchanged {
		result.Warnings = append(result.Warnings, "The task has changed nothing, so no branch was pushed.")
		return nil
	}
	result.Branch = pushed.Branch
	result.Commit = pushed.Commit
	result.Files, result.MoreFiles = fitFiles(pushed.Files)
	return nil
}

// runKey names the task's latest run.
func (t *task) runKey() string { return t.Session + "-run" + strconv.Itoa(t.Runs) }

// announce makes a task's end known, if that is due. It can be repeated.
func (s *Service) announce(t *task) error {
	if !t.Unannounced || s.o.Announce == nil {
		return nil
	}
	return s.o.Announce(s.o.Node.Journal, t.runKey(), t.view())
}

// free deletes what a dropped task has made, and then its record if that is to go.
func (d driver) free(ctx context.Context) error {
	t := d.t
	if t.Freed {
		return d.linger(ctx)
	}
	if t.Runs > 0 {
		if err := d.o.Delete(naming(ctx, t.By), t.Session); err != nil && !errors.Is(err, session.ErrNotFound) {
			return err
		}
	}
	if err := d.freeWorkspace(ctx); err != nil {
		return err
	}
	if err := d.freeContent(ctx, t, nil); err != nil {
		return err
	}
	return d.update(ctx, func(t *task) { t.Freed = true })
}

// freeWorkspace leaves a workspace that other sessions have come to use, such as a fork.
func (d driver) freeWorkspace(ctx context.Context) error {
	if d.t.Workspace == "" {
		return nil
	}
	if d.t.Location != nil {
		others, err := d.o.Store.Listed(store.InProject(d.t.Location.Project))
		if err != nil || len(others) > 0 {
			return err
		}
	}
	return d.deleteWorkspace(ctx)
}

func (d driver) deleteWorkspace(ctx context.Context) error {
	err := d.o.Workspaces.Delete(ctx, d.t.Workspace, true)
	if errors.Is(err, session.ErrUnknownWorkspace) {
		return nil
	}
	return err
}

// linger erases the record, at once unless the deletion is what has ended a task of no batch.
func (d driver) linger(ctx context.Context) error {
	t := d.t
	left := t.Ended.Time().Add(lingerTime).Sub(d.o.Clock.Now())
	if t.Batch != "" || t.Failure == nil || t.Failure.Type != session.FailureDeleted || left <= 0 {
		return d.erase(ctx, t)
	}
	changed, stopWatching := d.tasks.Watch(d.key)
	defer stopWatching()
	if r, err := d.tasks.Get(d.key); err != nil || r.Value.movedOn(t) {
		return ignoreNotFound(err)
	}
	timeUp := await.NewFlag()
	defer d.raiseAfter(left, timeUp)()
	return sleep(ctx, changed, timeUp)
}

// describe words an error for a task's result.
func (d *driver) describe(err error) string {
	text := err.Error()
	for _, kind := range []error{session.ErrInvalid, session.ErrConflict, session.ErrUnavailable} {
		text = strings.TrimPrefix(text, kind.Error()+": ")
	}
	return d.o.Secrets(d.t.User).Redact(text)
}
