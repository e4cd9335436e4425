package vault

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/persistence"
)

// ringID names the one record of its table.
const ringID = "host"

// ringStore is the [secret.RingStore] in the journal.
type ringStore struct{ table *record.Table[secret.Ring] }

func (s ringStore) Ring() (secret.Ring, error) {
	r, err := s.table.Get(ringID)
	if errors.Is(err, session.ErrNotFound) {
		return secret.Ring{}, nil
	}
	return r.Value, err
}

func (s ringStore) UpdateRing(ctx context.Context, change func(*secret.Ring)) error {
	if _, _, err := s.table.Create(ctx, ringID, secret.Ring{}); err != nil {
		return err
	}
	_, err := s.table.Update(ctx, ringID, func(r *secret.Ring) error {
		change(r)
		return nil
	})
	return err
}

// A Holder is another part of the host that stores sealed values.
type Holder interface {
	// Reseal replaces each of them by what reseal returns.
	Reseal(ctx context.Context, reseal secret.Resealer) error
}

// Rotate seals every user's secrets and all that the holders have with a new key, and returns its
// id. [secret.Sealer.Rotate] says where that comes from.
func (s *Store) Rotate(ctx context.Context, holders ...Holder) (id string, err error) {
	s.rotating.Lock()
	defer s.rotating.Unlock()
	id, err = s.sealer.Rotate(ctx, func(reseal secret.Resealer) error {
		errs := []error{s.reseal(ctx, reseal)}
		for _, holder := range holders {
			errs = append(errs, holder.Reseal(ctx, reseal))
		}
		return errors.Join(errs...)
	})
	if errors.Is(err, secret.ErrNoKey) {
		return "", fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return id, err
}

func (s *Store) reseal(ctx context.Context, reseal secret.Resealer) error {
	return s.table.UpdateEach(ctx, func(user string, r *stored) (changed bool) {
		for i, e := range r.Secrets {
			r.Secrets[i].Sealed = reseal(e.Sealed, e.purpose(user))
			changed = changed || r.Secrets[i].Sealed != e.Sealed
		}
		return changed
	})
}

// A Locked is a user's secret that does not open.
type Locked struct {
	User string `json:"user"`
	Entry
}

// Check returns how many secrets all users have, and those that must be entered again.
func (s *Store) Check() (count int, locked []Locked, err error) {
	records, err := s.table.List(record.Query{})
	for _, r := range records {
		for _, e := range r.Value.Secrets {
			count++
			if _, err := s.sealer.Open(e.Sealed, e.purpose(r.ID)); err != nil {
				e.Locked = true
				locked = append(locked, Locked{User: identity.UserOf(r.ID), Entry: e.Entry})
			}
		}
	}
	return count, locked, err
}

// LockedIn returns the secrets in a single node's journal that keys do not open.
func LockedIn(journal *persistence.Journal, keys secret.Keys) ([]Locked, error) {
	_, locked, err := New(Options{Records: record.NewStore(port.SingleJournal(journal)), Keys: keys}).Check()
	return locked, err
}
