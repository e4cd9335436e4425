package read

import (
	"context"
	"fmt"
	"maps"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
)

// Owner returns a session's user, whoever asks. It does not wake the session.
func (r *Reader) Owner(ctx context.Context, id string) (string, error) {
	if !ids.Valid("ses", id) {
		return "", fmt.Errorf("%w: %.300q", session.ErrNotFound, id)
	}
	user, listed := r.store.UserOf(id)
	if listed && identity.From(ctx).Sees(user) {
		return user, nil
	}
	// Another node may have made the session a moment ago.
	if err := r.store.CatchUp(); err != nil {
		return "", err
	}
	user, listed = r.store.UserOf(id)
	if !listed {
		return "", fmt.Errorf("%w: %s", session.ErrNotFound, id)
	}
	return user, nil
}

// Notes returns the recovery index of the sessions that the caller sees.
func (r *Reader) Notes(ctx context.Context) (map[string]lifecycle.Note, error) {
	notes, err := r.store.Notes()
	maps.DeleteFunc(notes, func(id string, _ lifecycle.Note) bool { return !r.Shows(ctx, id) })
	return notes, err
}

// Shows reports whether the caller sees a session that an index has named.
func (r *Reader) Shows(ctx context.Context, id string) bool {
	caller := identity.From(ctx)
	if !caller.Member() {
		return true
	}
	user, _ := r.store.UserOf(id)
	return caller.Sees(user)
}
