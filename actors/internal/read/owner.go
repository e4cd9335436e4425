package read

import (
	"context"
	"fmt"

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
