package users

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/token"
)

const (
	// maxUsers bounds the present users, and maxRecords those with the removed ones. Nodes that
	// add users at the same moment may pass either by a few.
	maxUsers   = 2000
	maxRecords = 20_000
)

// Add stores a new user, and returns it with its id. The role is [Member] unless it is set.
// A name that somebody has gives [session.ErrConflict].
func (r *Registry) Add(ctx context.Context, u User) (User, error) {
	if err := token.CheckName(u.Name); err != nil {
		return User{}, invalid("%w", err)
	}
	if keyOf(u.Name) == builtIn.ID {
		return User{}, fmt.Errorf("%w: %q is the name of whoever has the host's password", session.ErrConflict, builtIn.Name)
	}
	if u.Role == "" {
		u.Role = Member
	}
	u.ID, u.Created, u.Removed = u.Name, time.Now().UTC(), nil
	if err := u.settle(); err != nil {
		return User{}, err
	}
	if err := r.checkRoom(ctx); err != nil {
		return User{}, err
	}
	// A removal is for good, so all who race for a name come to the same id.
	for holder := 2; holder <= maxRecords; holder++ {
		found, created, err := r.table.Create(ctx, keyOf(u.ID), stored{User: u})
		switch {
		case err != nil:
			return User{}, err
		case created:
			r.spread(ctx, u.ID, found.Version)
			return u, nil
		case found.Value.Removed == nil:
			return User{}, fmt.Errorf("%w: there is a user %q already", session.ErrConflict, found.Value.Name)
		}
		u.ID = fmt.Sprintf("%s~%d", u.Name, holder)
	}
	return User{}, fmt.Errorf("%w: too many users have had the name %q", session.ErrLimit, u.Name)
}

func (r *Registry) checkRoom(ctx context.Context) error {
	all, err := r.List(ctx)
	if err != nil {
		return err
	}
	records := len(all)
	present := len(slices.DeleteFunc(all, func(u User) bool { return u.Removed != nil }))
	if present >= maxUsers || records >= maxRecords {
		return fmt.Errorf("%w: a host has at most %d users, and %d with the removed ones", session.ErrLimit, maxUsers, maxRecords)
	}
	return nil
}

// Update has change edit a user, who may have been removed. change may be called again, so it
// must have no other effect. Its error is passed on. It cannot alter an id or a name, or undo a removal.
func (r *Registry) Update(ctx context.Context, id string, change func(*User) error) (User, error) {
	s, err := r.update(ctx, id, func(s *stored) error {
		before := s.User
		if err := change(&s.User); err != nil {
			return err
		}
		if s.ID != before.ID || s.Name != before.Name || s.Removed == nil && before.Removed != nil {
			return invalid("a user's id, name and removal are for good")
		}
		if s.Removed != nil {
			s.Tokens = nil
		}
		return s.settle()
	})
	return s.User, err
}

// Remove marks a user as removed, which revokes all their tokens and frees their name. It may
// be repeated, also to ask for erasure later. Stopping and erasing are for whoever watches the mark.
func (r *Registry) Remove(ctx context.Context, id string, erase bool) (User, error) {
	return r.Update(ctx, id, func(u *User) error {
		if u.Removed == nil {
			u.Removed = &Removal{At: time.Now().UTC()}
		}
		u.Removed.Erase = u.Removed.Erase || erase
		return nil
	})
}

func (r *Registry) update(ctx context.Context, id string, change func(*stored) error) (stored, error) {
	key := keyOf(id)
	if key == builtIn.ID {
		if _, _, err := r.table.Create(ctx, key, stored{User: builtIn}); err != nil {
			return stored{}, err
		}
	}
	changed, err := r.table.Update(ctx, key, change)
	if errors.Is(err, session.ErrNotFound) {
		return stored{}, noUser(id)
	}
	if err != nil {
		return stored{}, err
	}
	r.spread(ctx, changed.Value.ID, changed.Version)
	return changed.Value, nil
}
