// Package read answers questions about sessions: their status, messages, inbox and lists.
//
// It guarantees that an answer about one session is of one moment. It asks the session's
// coordinator only for its state, and reads the journal up to there in the caller's own
// goroutine, so a long read never holds up a turn. Lists come from indexes, and wake no
// session. Large content stays in its [session.Blob], for the caller to load or to stream.
package read

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// The entries in a page: if the query does not say, and at most.
const (
	DefaultPage = 50
	MaxPage     = 1000
)

// Reader reads a host's sessions. It is safe for concurrent use.
type Reader struct {
	store    *store.Store
	sessions op.Sessions
	passive  bool
}

// New returns a reader. A passive host runs no work, which a status then says.
func New(s *store.Store, sessions op.Sessions, passive bool) *Reader {
	return &Reader{store: s, sessions: sessions, passive: passive}
}

// View returns a session as it stands.
func (r *Reader) View(ctx context.Context, id string) (op.View, error) {
	return op.Ask(ctx, r.sessions, id, op.Read{})
}

// Info returns a session's description.
func (r *Reader) Info(ctx context.Context, id string) (session.Info, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	return v.State.Info, nil
}

// Instructions returns a session's instruction entries.
func (r *Reader) Instructions(ctx context.Context, id string) ([]session.Instruction, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return nil, err
	}
	return v.State.Instructions, nil
}

func pageLimit(limit int) (int, error) {
	if limit < 0 || limit > MaxPage {
		return 0, fmt.Errorf("%w: a page holds 1 to %d entries, not %d", session.ErrInvalid, MaxPage, limit)
	}
	return cmp.Or(limit, DefaultPage), nil
}
