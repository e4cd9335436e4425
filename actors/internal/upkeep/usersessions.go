package upkeep

import (
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// sessionsAtOnce is how many of a removed user's sessions are stopped or deleted side by side.
const sessionsAtOnce = 16

// UserSessions has the [UserStep]s for a user's sessions.
type UserSessions struct {
	Store    *store.Store
	Reader   *read.Reader
	Sessions op.Sessions
	// Wait returns once a session has stopped.
	Wait func(ctx context.Context, id string) error
}

// Stop ends the turns and the background work of a user's sessions, and waits for that.
// Their pending input is parked, not dropped.
func (u UserSessions) Stop(ctx context.Context, user string) error {
	ctx = identity.With(ctx, identity.Caller{Kind: identity.Host, User: user})
	working, err := u.Reader.Active(ctx)
	if err != nil {
		return err
	}
	jobs, err := u.Reader.Jobs(ctx, "")
	if err != nil {
		return err
	}
	for _, job := range jobs {
		working = append(working, job.Session)
	}
	working = slices.Compact(slices.Sorted(slices.Values(working)))

	// All are told before any is waited for, so that a slow one lets no other run on.
	interruptErr := forEachSession(working, func(id string) error {
		_, err := op.Ask(ctx, u.Sessions, id, op.Interrupt{All: true})
		return err
	})
	if interruptErr != nil {
		return interruptErr
	}
	return forEachSession(working, func(id string) error { return u.Wait(ctx, id) })
}

// Erase deletes all of a user's sessions.
func (u UserSessions) Erase(ctx context.Context, user string) error {
	owned, err := u.Store.Listed(store.OfUser(user))
	if err != nil {
		return err
	}
	ctx = identity.With(ctx, identity.Caller{Kind: identity.Host, User: user})
	return forEachSession(slices.Collect(maps.Keys(owned)), func(id string) error {
		_, err := op.Ask(ctx, u.Sessions, id, op.Delete{})
		return err
	})
}

// forEachSession calls f for all ids, and returns its first error. A session that is gone is none.
func forEachSession(ids []string, f func(id string) error) error {
	var group errgroup.Group
	group.SetLimit(sessionsAtOnce)
	for _, id := range ids {
		group.Go(func() error {
			if err := f(id); !errors.Is(err, session.ErrNotFound) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
