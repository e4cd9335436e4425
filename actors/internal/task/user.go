package task

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

// The ids of tasks and batches belong to their user, so that two users can send the same
// file. In a stored reference, User is the owner. In a caller's, it is resolved first.

const (
	// userSeparator is in no id. The built-in admin's ids have neither it nor a user before them.
	userSeparator = "\t"

	// What one member may have under way: tasks that are in no batch, and batches.
	maxMemberTasks   = 2000
	maxMemberBatches = 100
)

// qualified returns an id as it is among those of all users.
func qualified(owner, id string) string {
	if owner == "" {
		return id
	}
	return owner + userSeparator + id
}

// batchKey returns the id of the record of the task's batch, or "" if it is in none.
func batchKey(ref session.TaskRef) string {
	if ref.Batch == "" {
		return ""
	}
	return qualified(ref.User, ref.Batch)
}

// unqualified returns an id as its user knows it.
func unqualified(key string) string { return key[strings.Index(key, userSeparator)+1:] }

// userList names the part of a list that is one user's. Batches' lists begin with a digest, so none is alike.
func userList(owner, name string) string { return "user/" + qualified(owner, name) }

// namesakeList names the list of what other users than the built-in admin have under one key.
func namesakeList(key string) string { return "named/" + key }

// ownerIn returns the owner that a caller's reference names, and whether they may see that one's things.
func ownerIn(ctx context.Context, user string) (owner string, seen bool) {
	caller := identity.From(ctx)
	if user == "" || user == session.AnyUser {
		return caller.Owner(), true
	}
	owner = identity.Caller{User: user}.Owner()
	return owner, caller.Sees(owner)
}

// shownUser returns how an owner is named to the caller, for whom an empty name means themselves.
func shownUser(ctx context.Context, owner string) string {
	if identity.From(ctx).Owner() == "" {
		return owner
	}
	return identity.UserOf(owner)
}

// show returns a task as the caller sees it.
func show(ctx context.Context, t *task) session.Task {
	view := t.view()
	view.User = shownUser(ctx, t.User)
	return view
}

// resolve returns the stored form of a caller's reference to a task.
func (s *Service) resolve(ctx context.Context, ref session.TaskRef) (session.TaskRef, error) {
	if strings.Contains(ref.ID+ref.Batch, userSeparator) {
		return ref, notFound(ref)
	}
	keyFor := func(owner string) string { return keyOf(session.TaskRef{ID: ref.ID, Batch: ref.Batch, User: owner}) }
	owner, err := findOwner(ctx, s.tasks, ref.User, keyFor, func(t *task) string { return t.User })
	ref.User = owner
	return ref, err
}

// resolveBatch returns the id of a batch's record.
func (s *Service) resolveBatch(ctx context.Context, ref session.BatchRef) (string, error) {
	if strings.Contains(ref.ID, userSeparator) {
		return "", fmt.Errorf("%w: batch %.300q", session.ErrNotFound, ref.ID)
	}
	keyFor := func(owner string) string { return qualified(owner, ref.ID) }
	owner, err := findOwner(ctx, s.batches, ref.User, keyFor, func(b *batch) string { return b.User })
	return keyFor(owner), err
}

// findOwner returns whose record a reference means. See [session.AnyUser].
func findOwner[T any](
	ctx context.Context, table *record.Table[T], user string, keyFor func(owner string) string, ownerOf func(*T) string,
) (string, error) {
	owner, seen := ownerIn(ctx, user)
	if !seen {
		return "", fmt.Errorf("%w: nothing of the user %.100q", session.ErrNotFound, user)
	}
	if user != session.AnyUser || identity.From(ctx).Member() {
		return owner, nil
	}
	for _, candidate := range []string{owner, ""} {
		if _, err := table.Get(keyFor(candidate)); !errors.Is(err, session.ErrNotFound) {
			return candidate, nil // Any other error is met again.
		}
	}
	found, err := table.List(record.Query{Scope: namesakeList(keyFor("")), Limit: 2})
	switch {
	case err != nil || len(found) == 0:
		return owner, err
	case len(found) > 1:
		return "", fmt.Errorf("%w: %s and %s both use this id; name the user",
			session.ErrConflict, ownerOf(&found[0].Value), ownerOf(&found[1].Value))
	}
	return ownerOf(&found[0].Value), nil
}

// checkShare refuses a member who has limit records in one of their lists, unless key exists already.
func checkShare[T any](ctx context.Context, table *record.Table[T], key, what string, limit int) error {
	caller := identity.From(ctx)
	if !caller.Member() {
		return nil
	}
	count, err := table.Count(userList(caller.Owner(), activeList))
	if err != nil || count < limit {
		return err
	}
	if _, err := table.Get(key); !errors.Is(err, session.ErrNotFound) {
		return err
	}
	return fmt.Errorf("%w: you have %d %s under way, which is the limit", session.ErrLimit, count, what)
}

// StopUser cancels all of a user's batches and tasks. It does not wait for them to stop, and can be repeated.
func (s *Service) StopUser(ctx context.Context, id string) error {
	return s.eachOfUser(id, activeList,
		func(ref session.BatchRef) error {
			_, err := s.CancelBatch(ctx, ref)
			return err
		},
		func(ref session.TaskRef) error {
			_, err := s.Cancel(ctx, ref)
			return err
		})
}

// EraseUser deletes all of a user's batches and tasks, with their sessions and workspaces. It can be repeated.
func (s *Service) EraseUser(ctx context.Context, id string) error {
	return s.eachOfUser(id, allList,
		func(ref session.BatchRef) error { return s.DeleteBatch(ctx, ref) },
		func(ref session.TaskRef) error { return s.Delete(ctx, ref) })
}

// eachOfUser visits the batches in one of a user's lists, and then the tasks of no batch.
func (s *Service) eachOfUser(id, list string, onBatch func(session.BatchRef) error, onTask func(session.TaskRef) error) error {
	query := record.Query{Scope: userList(id, list)}
	batches, err := s.batches.List(query)
	if err != nil {
		return err
	}
	err = inParallel(batches, func(r record.Record[batch]) error {
		return ignoreNotFound(onBatch(session.BatchRef{ID: unqualified(r.ID), User: id}))
	})
	if err != nil {
		return err
	}
	tasks, err := s.tasks.List(query)
	if err != nil {
		return err
	}
	return inParallel(tasks, func(r record.Record[task]) error { return ignoreNotFound(onTask(r.Value.TaskRef)) })
}
