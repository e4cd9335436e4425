package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/secret"
)

var errUnknown = fmt.Errorf("%w: you have no such secret", session.ErrNoEntry)

// Put stores a secret in the place of the one with its kind and name. A byte order mark, CRLF and
// line breaks at the end make no difference to the value.
func (s *Store) Put(ctx context.Context, owner string, n Draft) (e Entry, err error) {
	n, err = n.clean()
	if err != nil {
		return Entry{}, err
	}
	next := sealed{Entry: Entry{
		ID: cmp.Or(n.ID, ids.New("cred_")), Kind: n.Kind, Name: n.Name, Label: n.Label,
		Updated: session.Millis(s.o.Clock.Now().UnixMilli()),
	}}
	next.Sealed, err = s.sealer.Seal(n.Value, next.purpose(owner))
	if errors.Is(err, secret.ErrNoKey) {
		return Entry{}, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	if err != nil {
		return Entry{}, err
	}
	if _, _, err := s.table.Create(ctx, identity.UserOf(owner), stored{}); err != nil {
		return Entry{}, err
	}
	return s.change(ctx, owner, func(r *stored) (Entry, error) { return r.put(next, n) })
}

func (r *stored) put(next sealed, n Draft) (Entry, error) {
	if r.withID(next.ID) >= 0 {
		return Entry{}, fmt.Errorf("%w: you have a secret with this id already", session.ErrConflict)
	}
	i := r.active(next.Kind, next.Name)
	switch {
	case i < 0:
		next.Active = true
		r.Secrets = append(r.Secrets, next)
	case n.Kind == Key && n.Another:
		next.Active = !n.Spare
		r.Secrets[i].Active = n.Spare
		r.Secrets = append(r.Secrets, next)
	default:
		next.ID = r.Secrets[i].ID
		next.Label = cmp.Or(next.Label, r.Secrets[i].Label)
		next.Active = true
		r.Secrets[i] = next
	}
	size := 0
	for _, e := range r.Secrets {
		size += len(e.Sealed)
	}
	if len(r.Secrets) > maxEntries || size > maxSealedBytes {
		return Entry{}, fmt.Errorf("%w: a user has at most %d secrets, of %d KiB together; remove one first",
			session.ErrLimit, maxEntries, maxSealedBytes/11*8>>10)
	}
	return next.Entry, nil
}

func (r *stored) withID(id string) int {
	return slices.IndexFunc(r.Secrets, func(e sealed) bool { return e.ID == id })
}

func (r *stored) active(kind Kind, name string) int {
	return slices.IndexFunc(r.Secrets, func(e sealed) bool { return e.Kind == kind && e.Name == name && e.Active })
}

// Remove deletes a secret, and returns what it was. In the place of an active key comes the
// newest other one for its provider. An unknown id is [session.ErrNoEntry], as in the methods below.
func (s *Store) Remove(ctx context.Context, owner, id string) (Entry, error) {
	return s.changeOne(ctx, owner, id, func(r *stored, i int) {
		gone := r.Secrets[i]
		r.Secrets = slices.Delete(r.Secrets, i, i+1)
		for j, e := range slices.Backward(r.Secrets) {
			if gone.Active && e.Kind == gone.Kind && e.Name == gone.Name {
				r.Secrets[j].Active = true
				break
			}
		}
	})
}

// Activate makes a key the one that its provider is called with.
func (s *Store) Activate(ctx context.Context, owner, id string) (Entry, error) {
	return s.changeOne(ctx, owner, id, func(r *stored, i int) {
		r.Secrets[r.active(r.Secrets[i].Kind, r.Secrets[i].Name)].Active = false
		r.Secrets[i].Active = true
	})
}

// SetLabel changes a secret's label.
func (s *Store) SetLabel(ctx context.Context, owner, id, label string) (Entry, error) {
	label = strings.TrimSpace(label)
	if !isLine(label) {
		return Entry{}, errLine
	}
	return s.changeOne(ctx, owner, id, func(r *stored, i int) { r.Secrets[i].Label = label })
}

// changeOne returns the entry as it was before edit.
func (s *Store) changeOne(ctx context.Context, owner, id string, edit func(r *stored, i int)) (Entry, error) {
	return s.change(ctx, owner, func(r *stored) (Entry, error) {
		i := r.withID(id)
		if i < 0 {
			return Entry{}, errUnknown
		}
		before := r.Secrets[i].Entry
		edit(r, i)
		return before, nil
	})
}

func (s *Store) change(ctx context.Context, owner string, edit func(*stored) (Entry, error)) (e Entry, err error) {
	_, err = s.table.Update(ctx, identity.UserOf(owner), func(r *stored) (err error) {
		e, err = edit(r)
		return err
	})
	if errors.Is(err, session.ErrNotFound) {
		return Entry{}, errUnknown
	}
	s.Secrets(owner) // A command that is running may print the value.
	return e, err
}
