package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
)

const (
	// MaxPacks bounds the packs of one base.
	MaxPacks = 1024
	// orphanAge is how long a part of a base may be in no pack before it is taken for the
	// remains of a crash. An upload that is slower than that fails, and loses nothing.
	orphanAge = time.Hour
)

// Pack is one increment of a base. It may need those before it.
type Pack struct {
	// Name is the caller's, such as the commit that the pack leads to.
	Name string `json:"name"`
	Entry
}

// base is the record of a repository's packs. Each new hold raises its version, so that
// whoever has just found it without holds cannot delete it.
type base struct {
	// Generation changes before any part is freed, which refuses the uploads that began earlier.
	Generation string `json:"generation"`
	Packs      []Pack `json:"packs,omitempty"`
}

func (b base) packs(key string) []Pack {
	for i := range b.Packs {
		b.Packs[i].owner = key
	}
	return b.Packs
}

func (b base) entries(key string) (entries []Entry) {
	for _, p := range b.packs(key) {
		entries = append(entries, p.Entry)
	}
	return entries
}

// hold is the record that a workspace needs a base.
type hold struct {
	Base string `json:"base"`
}

var (
	baseKind = record.Kind[base]{Name: "base"}
	holdKind = record.Kind[hold]{Name: "hold", Index: func(h *hold) record.Index {
		return record.Index{Scopes: []string{h.Base}}
	}}

	errHeld = errors.New("the base has a new workspace")
)

// Base is the chain of packs that the workspaces of one repository share. Any node may use it.
type Base struct {
	store *Store
	key   string
}

// Base returns the base of a repository, which any text may name. That text is not stored.
func (s *Store) Base(repository string) Base {
	return Base{store: s, key: sumOf([]byte(repository))[:32]}
}

// Hold keeps the base for a workspace until Release, and returns its packs, oldest first.
// It is safe to repeat. Packs are only ever added while a base is held.
func (b Base) Hold(ctx context.Context, workspace string) ([]Pack, error) {
	s := b.store
	if _, _, err := s.holds.Create(ctx, b.holdID(workspace), hold{Base: b.key}); err != nil {
		return nil, err
	}
	for ctx.Err() == nil { // It goes round only if the last workspace before this one has just freed it.
		r, created, err := s.bases.Create(ctx, b.key, base{Generation: rand.Text()})
		if err == nil && !created {
			r, err = s.bases.Update(ctx, b.key, func(*base) error { return nil })
		}
		if !errors.Is(err, session.ErrNotFound) {
			return r.Value.packs(b.key), err
		}
	}
	return nil, ctx.Err()
}

func (b Base) holdID(workspace string) string { return b.key + "/" + workspace }

// Packs returns the packs, oldest first. A base that nobody holds has none.
func (b Base) Packs() ([]Pack, error) {
	r, err := b.store.bases.Get(b.key)
	if errors.Is(err, session.ErrNotFound) {
		return nil, nil
	}
	return r.Value.packs(b.key), err
}

// Add stores a pack in a base that the caller holds, unless it has one of that name, and
// returns all its packs. Other nodes may add theirs meanwhile. After [ErrStale], try again.
func (b Base) Add(ctx context.Context, name string, meta any, content Content) ([]Pack, error) {
	s := b.store
	named := func(p Pack) bool { return p.Name == name }
	s.noteUnfreed(b.freeOrphans(ctx))
	before, err := s.bases.Get(b.key)
	if err != nil || slices.ContainsFunc(before.Value.Packs, named) {
		return before.Value.packs(b.key), err
	}
	if len(before.Value.Packs) >= MaxPacks {
		return nil, fmt.Errorf("%w: the repository's base has %d packs", ErrTooLarge, MaxPacks)
	}
	e, _, err := s.upload(ctx, b.key, meta, content, -1)
	if err != nil {
		return nil, err
	}
	after, err := s.bases.Update(ctx, b.key, func(now *base) error {
		switch {
		case slices.ContainsFunc(now.Packs, named):
			return record.ErrUnchanged
		case now.Generation != before.Value.Generation:
			return fmt.Errorf("%w: the base was cleaned up during the upload", ErrStale)
		}
		now.Packs = append(now.Packs, Pack{Name: name, Entry: e})
		return nil
	})
	inDoubt := errors.Is(err, session.ErrUnavailable)
	if !inDoubt && (err != nil || !slices.ContainsFunc(after.Value.Packs, func(p Pack) bool { return p.ID == e.ID })) {
		s.discard(ctx, e.parts())
	}
	if errors.Is(err, session.ErrInvalid) {
		return nil, fmt.Errorf("%w: %s", ErrTooLarge, err.Error())
	}
	if err != nil {
		return nil, err
	}
	return after.Value.packs(b.key), nil
}

// freeOrphans frees the old parts that are in no pack.
func (b Base) freeOrphans(ctx context.Context) error {
	s := b.store
	parts, err := s.listParts(b.key)
	if err != nil {
		return err
	}
	cutoff := s.now() - session.Millis(orphanAge.Milliseconds())
	parts = slices.DeleteFunc(parts, func(p listedPart) bool { return p.began > cutoff })
	if len(parts) == 0 {
		return nil
	}
	_, err = s.bases.Update(ctx, b.key, func(now *base) error {
		parts = unused(parts, now.entries(b.key))
		if len(parts) == 0 {
			return record.ErrUnchanged
		}
		now.Generation = rand.Text()
		return nil
	})
	if err != nil {
		return err
	}
	return s.free(ctx, parts)
}

// Release ends a workspace's hold, and frees the base if that was the last. Repeat it, also
// after a crash, until it has returned nil.
func (b Base) Release(ctx context.Context, workspace string) error {
	s := b.store
	if err := s.holds.Delete(ctx, b.holdID(workspace), nil); err != nil {
		return err
	}
	// The parts are listed first, so that none is of a workspace that comes after the deletion.
	parts, err := s.listParts(b.key)
	if err != nil {
		return err
	}
	err = b.checkUnheld()
	if err == nil {
		err = s.bases.Delete(ctx, b.key, func(record.Record[base]) error { return b.checkUnheld() })
	}
	if errors.Is(err, errHeld) {
		s.noteUnfreed(b.freeOrphans(ctx))
		return nil
	}
	if err != nil {
		return err
	}
	return s.free(ctx, parts)
}

func (b Base) checkUnheld() error {
	holds, err := b.store.holds.Count(b.key)
	if err == nil && holds > 0 {
		return errHeld
	}
	return err
}
