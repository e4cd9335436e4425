package task

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

// This file has what follows for a task from what is done to its session.

// Resume goes on with a task that has ended without success, and leaves any other as it is.
func (s *Service) Resume(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	if err := s.o.Ready(); err != nil {
		return session.Task{}, err
	}
	ref, err := s.resolve(ctx, ref)
	if err != nil {
		return session.Task{}, err
	}
	t, err := s.settled(ctx, ref)
	if err != nil {
		return session.Task{}, err
	}
	if t.unsuccessful() {
		_, err = s.resume(ctx, t, false)
	}
	if err != nil {
		return session.Task{}, err
	}
	ref.User = shownUser(ctx, ref.User)
	return s.Task(ctx, ref)
}

// ResumeSession resumes any session, and reports whether there was anything to do. If its
// task has ended without success, that goes on too, so the work is checked and pushed.
func (s *Service) ResumeSession(ctx context.Context, id string, release bool) (bool, error) {
	t, err := s.settledOwner(ctx, id)
	if err != nil {
		return false, err
	}
	if t == nil || !t.unsuccessful() {
		return s.resumeTurn(ctx, id, release)
	}
	return s.resume(ctx, t, release)
}

// SetBudget sets any session's budget. If its task was ended by that budget, it goes on.
func (s *Service) SetBudget(ctx context.Context, id string, b *session.Budget) error {
	t, err := s.settledOwner(ctx, id)
	if err != nil {
		return err
	}
	if t == nil || !t.unsuccessful() || t.Failure.Type != session.FailureBudget {
		return s.o.Budgets.Set(ctx, id, b)
	}
	before, err := s.o.Budgets.Account(ctx, id)
	if err != nil {
		return err
	}
	if err := s.o.Budgets.Set(ctx, id, b); err != nil {
		return err
	}
	after, err := s.o.Budgets.Account(ctx, id)
	if err != nil || before.Reached() == "" || after.Reached() != "" {
		return err
	}
	_, err = s.resume(ctx, t, false)
	return err
}

// settled returns a task once it is not on its way to an end without success, which would
// stop whatever is resumed meanwhile.
func (s *Service) settled(ctx context.Context, ref session.TaskRef) (*task, error) {
	return s.await(ctx, keyOf(ref), func(t *task) bool {
		return t.State != session.TaskFinishing || t.Outcome == session.Succeeded || s.o.Passive
	})
}

// settledOwner is settled for the task of a session. It returns nil if the caller sees none.
func (s *Service) settledOwner(ctx context.Context, id string) (*task, error) {
	t, err := s.ownerOf(id)
	if t == nil || t.Dropped || !identity.From(ctx).Sees(t.User) {
		return nil, err
	}
	return s.settled(ctx, t.TaskRef)
}

func (s *Service) resumeTurn(ctx context.Context, id string, release bool) (bool, error) {
	done, err := op.Ask(ctx, s.o.Sessions, id, op.Command{Command: lifecycle.Resume{Release: release, By: identity.From(ctx).Person()}})
	return done.Changed, err
}

// resume goes on with a task that has ended without success.
func (s *Service) resume(ctx context.Context, t *task, release bool) (bool, error) {
	if t.Dropped {
		return false, fmt.Errorf("%w: the session of the task %q was deleted", session.ErrConflict, t.ID)
	}
	if err := s.checkNotHalted(t.TaskRef); err != nil {
		return false, err
	}
	// Once the session has gone on, its task must follow, even if the caller gives up.
	ctx = context.WithoutCancel(ctx)
	wentOn := false
	if t.Prompted && t.BudgetDue {
		if err := s.o.Budgets.SetForTask(ctx, t.Session, t.budget()); err != nil {
			return false, err
		}
	}
	if t.Prompted {
		var err error
		if wentOn, err = s.wakeSession(ctx, t.Session, release); err != nil {
			return false, err
		}
	}
	return s.restart(ctx, t, wentOn, (*task).unsuccessful)
}

// wakeSession resumes a session, and reports whether it has a turn under way, or has had one since.
func (s *Service) wakeSession(ctx context.Context, id string, release bool) (bool, error) {
	before, err := s.o.Reader.Info(ctx, id)
	if err != nil {
		return false, err
	}
	if _, err := s.resumeTurn(ctx, id, release); err != nil {
		return false, err
	}
	after, err := s.o.Reader.View(ctx, id)
	if err != nil {
		return false, err
	}
	return after.State.Phase().Busy() || after.State.Info.Idle != before.Idle, nil
}

// restart starts a task that was seen as t, if it is still eligible, and reports whether it
// did. Its last end is announced first.
func (s *Service) restart(ctx context.Context, t *task, resumed bool, eligible func(*task) bool) (started bool, err error) {
	if err := s.announce(t); err != nil {
		return false, err
	}
	now := s.now()
	_, err = s.tasks.Update(ctx, keyOf(t.TaskRef), func(latest *task) error {
		started = !latest.movedOn(t) && !latest.Dropped && eligible(latest)
		if !started {
			return record.ErrUnchanged
		}
		latest.Unannounced = false
		latest.By = identity.From(ctx).Person()
		latest.start(now, resumed)
		return nil
	})
	return started && err == nil, err
}

// SessionDeleted must be called before a session is erased. It can be repeated.
func (s *Service) SessionDeleted(ctx context.Context, info session.Info) error {
	if info.Task.ID == "" || info.Parent != "" {
		return nil
	}
	_, err := s.tasks.Update(ctx, keyOf(info.Task), func(t *task) error {
		if t.Session != info.ID {
			return record.ErrUnchanged
		}
		return changedIf(t.drop(t.Batch == "", ""))
	})
	return ignoreNotFound(err)
}

// Unfinished reports whether a session's task has work that is not done or not pushed, or may have.
func (s *Service) Unfinished(ctx context.Context, info session.Info) bool {
	if info.Task.ID == "" {
		return false
	}
	t, err := s.ownerOf(info.ID)
	switch {
	case t == nil:
		return err != nil
	case t.State != session.TaskEnded || t.Requeued:
		return true
	case t.Workspace == "":
		return false
	}
	unpushed, err := s.o.Workspaces.Unpushed(ctx, t.Workspace)
	return unpushed || (err != nil && !errors.Is(err, session.ErrUnknownWorkspace))
}

// ForPeople returns a session's events without the requests that its task answers itself,
// of which nobody need be told. It reads only the journal.
func (s *Service) ForPeople(info *session.Info, events []session.Event) []session.Event {
	asks := func(e session.Event) bool {
		_, asked := e.Data.(session.Asked)
		return asked
	}
	if info.Task.ID == "" || !slices.ContainsFunc(events, asks) {
		return events
	}
	r, err := s.tasks.Get(keyOf(info.Task))
	if err != nil || !r.Value.working() || r.Value.Approvals == session.AwaitPerson {
		return events
	}
	return slices.DeleteFunc(slices.Clone(events), asks)
}
