package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

// Start makes a task, or returns the one that has its id and its content.
func (s *Service) Start(ctx context.Context, n session.NewTask) (session.Task, error) {
	d, t, err := s.submit(ctx, n)
	if err != nil {
		return session.Task{}, err
	}
	return show(ctx, t), t.checkSame(d, workFields, settingFields, limitFields)
}

// Retry is Start, but goes on with a task that has ended without success, under the budget and
// the timeout of n. Those two may differ from the task's in any case.
func (s *Service) Retry(ctx context.Context, n session.NewTask) (session.Task, error) {
	d, t, err := s.submit(ctx, n)
	if err != nil {
		return session.Task{}, err
	}
	if err := t.checkSame(d, workFields, settingFields); err != nil {
		return session.Task{}, err
	}
	if t.Session == d.Session {
		return show(ctx, t), nil // It is new, and a quick failure must not count as an earlier one.
	}
	if _, err := s.settled(ctx, t.TaskRef); err != nil {
		return session.Task{}, err
	}
	if err := s.renew(ctx, t, d.Spec); err != nil {
		return session.Task{}, err
	}
	_, err = s.change(ctx, t.TaskRef, func(t *task) error {
		t.takeLimits(d.Spec)
		return changedIf(t.unsuccessful())
	})
	if err != nil {
		return session.Task{}, err
	}
	return s.Resume(ctx, t.TaskRef)
}

// renew gives a task and its workspace the credentials in the URL that it is sent again with.
func (s *Service) renew(ctx context.Context, t *task, next spec) error {
	if next.Source == nil || next.Source.Repository.Sealed == "" {
		return nil
	}
	_, err := s.tasks.Update(ctx, keyOf(t.TaskRef), func(t *task) error {
		if t.Spec.Source == nil || t.Spec.Source.Repository.URL != next.Source.Repository.URL {
			return record.ErrUnchanged
		}
		t.Spec.Source.Repository = next.Source.Repository
		return nil
	})
	if err != nil {
		return ignoreNotFound(err)
	}
	return s.o.Workspaces.Renew(ctx, t.Workspace, *next.Source)
}

// submit checks n, and returns it with the task that has its id.
func (s *Service) submit(ctx context.Context, n session.NewTask) (*draft, *task, error) {
	if err := s.o.Ready(); err != nil {
		return nil, nil, err
	}
	n.ID = cmp.Or(n.ID, ids.New("tsk_"))
	d, err := s.newChecker().check(ctx, "", n)
	if err != nil {
		return nil, nil, err
	}
	if err := checkShare(ctx, s.tasks, keyOf(d.TaskRef), "tasks", maxMemberTasks); err != nil {
		return nil, nil, err
	}
	t, err := s.enter(ctx, d)
	return d, t, err
}

// checkSame refuses a draft that differs from the task in any of the fields.
func (t *task) checkSame(d *draft, fields ...[]string) error {
	found := t.Spec.differences(d.Spec, slices.Concat(fields...))
	if found == nil {
		return nil
	}
	advice := "Use another id, or delete that task"
	if t.unsuccessful() && t.Spec.differences(d.Spec, slices.Concat(workFields, settingFields)) == nil {
		advice = "To go on with it under the new limits, send it with --retry"
	}
	return fmt.Errorf("%w: the task %q exists, but %s. %s", session.ErrConflict, t.ID, strings.Join(found, ", and "), advice)
}

// create stores a draft unless its id is taken, and returns the task that has the id.
func (s *Service) create(ctx context.Context, d *draft) (*task, error) {
	key := keyOf(d.TaskRef)
	if err := s.awaitErasure(ctx, key); err != nil {
		return nil, err
	}
	if err := s.putContent(ctx, d); err != nil {
		return nil, err
	}
	r, _, err := s.tasks.Create(ctx, key, d.task)
	if err != nil {
		return nil, err
	}
	return &r.Value, s.freeContent(ctx, &d.task, &r.Value)
}

// awaitErasure waits for a task that is being deleted, and removes what is left of its record.
func (s *Service) awaitErasure(ctx context.Context, key string) error {
	t, err := s.await(ctx, key, func(t *task) bool { return !t.Erased || t.Freed || s.o.Passive })
	switch {
	case errors.Is(err, session.ErrNotFound):
		return nil
	case err != nil || !t.Erased:
		return err
	case !t.Freed:
		return fmt.Errorf("%w: the task %q is being deleted, which needs a host that runs", session.ErrConflict, t.ID)
	}
	return s.erase(ctx, t)
}

// erase removes the record of a task that has been freed, unless another has taken its id.
func (s *Service) erase(ctx context.Context, t *task) error {
	err := s.tasks.Delete(ctx, keyOf(t.TaskRef), func(r record.Record[task]) error {
		return changedIf(r.Value.Session == t.Session)
	})
	if errors.Is(err, record.ErrUnchanged) {
		return nil
	}
	return err
}

// await returns a task once done holds for it. After an error it returns the last that it saw, if any.
func (s *Service) await(ctx context.Context, key string, done func(*task) bool) (last *task, err error) {
	changed, stop := s.tasks.Watch(key)
	defer stop()
	for {
		r, err := s.tasks.Get(key)
		if err != nil {
			return last, err
		}
		last = &r.Value
		if done(last) {
			return last, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return last, ctx.Err()
		case <-s.o.Closing.Done():
			return last, op.ErrClosing
		}
	}
}

func notFound(ref session.TaskRef) error {
	return fmt.Errorf("%w: task %.300q", session.ErrNotFound, ref.ID)
}

// Task returns a task as it stands.
func (s *Service) Task(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	ref, err := s.resolve(ctx, ref)
	if err != nil {
		return session.Task{}, err
	}
	r, err := s.tasks.Get(keyOf(ref))
	if err == nil && r.Value.Erased {
		return session.Task{}, notFound(ref)
	}
	return show(ctx, &r.Value), err
}

// TaskOf returns the task whose session is id, also before that session exists.
func (s *Service) TaskOf(ctx context.Context, id string) (session.Task, error) {
	t, err := s.ownerOf(id)
	if err != nil {
		return session.Task{}, err
	}
	if t == nil || t.Erased || !identity.From(ctx).Sees(t.User) {
		return session.Task{}, fmt.Errorf("%w: no task has the session %.300q", session.ErrNotFound, id)
	}
	return show(ctx, t), nil
}

// ownerOf returns the task whose session is id, or nil.
func (s *Service) ownerOf(id string) (*task, error) {
	found, err := s.tasks.List(record.Query{Scope: sessionList(id), Limit: 1})
	if len(found) == 0 {
		return nil, err
	}
	return &found[0].Value, err
}

// Await returns a task once done holds for it. If ctx ends first, it returns the task as it
// stands along with the error. For a short while, it also finds a task that a deletion has ended.
func (s *Service) Await(ctx context.Context, ref session.TaskRef, done func(session.Task) bool) (session.Task, error) {
	ref, err := s.resolve(ctx, ref)
	if err != nil {
		return session.Task{}, err
	}
	t, err := s.await(ctx, keyOf(ref), func(t *task) bool { return done(t.view()) })
	if t == nil {
		return session.Task{}, err
	}
	return show(ctx, t), err
}

// change updates a task that has not been deleted.
func (s *Service) change(ctx context.Context, ref session.TaskRef, edit func(*task) error) (session.Task, error) {
	r, err := s.tasks.Update(ctx, keyOf(ref), func(t *task) error {
		if t.Erased {
			return notFound(ref)
		}
		return edit(t)
	})
	return show(ctx, &r.Value), err
}

// Cancel stops a task whose outcome is still open. It does not wait for the work to stop.
func (s *Service) Cancel(ctx context.Context, ref session.TaskRef) (session.Task, error) {
	ref, err := s.resolve(ctx, ref)
	if err != nil {
		return session.Task{}, err
	}
	by := identity.From(ctx).Person()
	return s.change(ctx, ref, func(t *task) error { return changedIf(t.cancel(by)) })
}

// Delete stops a task, and erases it with its session and its workspace. Once it has begun
// it finishes, even if ctx ends or the host crashes.
func (s *Service) Delete(ctx context.Context, ref session.TaskRef) error {
	ref, err := s.resolve(ctx, ref)
	if err != nil {
		return err
	}
	by := identity.From(ctx).Person()
	if _, err := s.change(ctx, ref, func(t *task) error { return changedIf(t.drop(true, by)) }); err != nil {
		return err
	}
	if s.o.Passive {
		return nil
	}
	_, err = s.await(ctx, keyOf(ref), func(t *task) bool { return !t.Erased || t.Freed })
	return ignoreNotFound(err)
}
