package seed

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

// Deleted remembers whose each deleted session was, which its tombstone does not say. A batch
// or a client may still name the id, so it must not come back as another member's session.
type Deleted struct{ users *record.Table[string] }

// NewDeleted reads nothing.
func NewDeleted(records *record.Store) Deleted {
	return Deleted{record.NewTable(records, record.Kind[string]{Name: "deleted-session"})}
}

// Note must be called before a session is erased. It can be repeated, and writes nothing for the built-in admin.
func (d Deleted) Note(ctx context.Context, info session.Info) error {
	if info.User == "" {
		return nil
	}
	_, _, err := d.users.Create(ctx, info.ID, info.User)
	return err
}

// checkID refuses a member an id that is or was another user's, in the same words for both.
func (s *Seeder) checkID(ctx context.Context, id string) error {
	caller := identity.From(ctx)
	if !caller.Member() {
		return nil
	}
	user, used, err := s.lastUser(ctx, id)
	if err == nil && used && !caller.Sees(user) {
		return op.IDTaken(id)
	}
	return err
}

// lastUser returns whose a session is or was, and whether the id has been used at all.
func (s *Seeder) lastUser(ctx context.Context, id string) (user string, used bool, err error) {
	user, err = s.Reader.Owner(ctx, id)
	if !errors.Is(err, session.ErrNotFound) {
		return user, true, err
	}
	head, err := s.Store.Head(id)
	if err != nil || !head.Erased {
		return "", false, err
	}
	noted, err := s.Deleted.users.Get(id)
	if errors.Is(err, session.ErrNotFound) {
		return "", true, nil
	}
	return noted.Value, true, err
}
