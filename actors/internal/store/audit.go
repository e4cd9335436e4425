package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/persistence"
)

// Streams visits every stream, and then every tombstone. After
// [persistence.ErrCorrupt] it has visited all that can be found.
func (s *Store) Streams(visit func(stream string, erased bool) bool) error {
	return readError("", s.journal.Streams(visit))
}

// Audit is what a replay of one stream has found.
type Audit struct {
	// State is the session's state. It is empty for any other stream.
	State lifecycle.State
	// Faults describes the indexes and caches that do not match the events. A copy rebuilds those.
	Faults []string

	store  *Store
	owner  Owner
	cached *lifecycle.State
	// storedNames is the index of names that the journal has.
	storedNames map[string]uint64
	// names and listed are the index of names and the list entry that follow from the events.
	names  map[string]uint64
	listed *session.Info
}

// Audit replays a stream as it was at one moment, while others may write to it.
// It passes keep the updates that make a copy of it; [Audit.Seal] returns the last one.
// A stream that does not replay gives [persistence.ErrCorrupt].
func (s *Store) Audit(stream string, keep func(*persistence.Update) error) (*Audit, error) {
	a := &Audit{store: s, owner: Owner{Session: stream}, names: map[string]uint64{}, storedNames: map[string]uint64{}}
	if !ids.Valid("ses", stream) {
		return a, readError(stream, s.exportShared(stream, keep))
	}
	a.cached = s.cachedState(stream)
	err := s.journal.Export(stream, func(u *persistence.Update) error {
		if len(u.Records) > 0 {
			if err := a.replay(u); err != nil {
				return err
			}
		}
		return keep(u)
	})
	if errors.Is(err, persistence.ErrErased) { // The session was deleted meanwhile, with its blobs.
		tombstone := persistence.Update{Commit: persistence.Commit{Stream: stream, Epoch: a.owner.Epoch}, Erase: true}
		return &Audit{}, keep(&tombstone)
	}
	return a, readError(stream, err)
}

// replay applies a commit, and replaces its index entries by those that follow from its events.
func (a *Audit) replay(u *persistence.Update) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %s does not replay at event %d: %v", persistence.ErrCorrupt, u.Stream, a.State.Next, r)
		}
	}()
	for _, n := range u.Names {
		a.storedNames[n.Name] = n.Seq
	}
	a.owner.Epoch = u.Epoch
	u.Names = nil
	relisted := false
	for i, record := range u.Records {
		e, err := a.store.decode(u.Stream, u.Seq+uint64(i), record)
		if err != nil {
			return err
		}
		if err := a.store.checkBlobs(e); err != nil {
			return err
		}
		a.State.Apply(e)
		if name := nameOf(e.Data); name != "" {
			a.names[name] = e.Seq
			u.Names = append(u.Names, persistence.Name{Name: name, Seq: e.Seq})
		}
		relisted = relisted || changesInfo(e)
		if a.cached != nil && a.cached.Next == a.State.Next {
			a.expect(sameJSON(a.cached, &a.State), "its state cache")
		}
	}
	if relisted && !a.State.Seeding {
		a.listed = new(a.State.Info)
	}
	if u.Indexed {
		a.compare(&u.Commit)
		u.Indexed = false
		u.Listing = nil
		u.Recovery = nil
	}
	return nil
}

// compare checks the stored indexes against the events.
func (a *Audit) compare(stored *persistence.Commit) {
	a.expect(maps.Equal(a.names, a.storedNames), "its index of messages and requests")
	a.expect(a.noteMatches(stored.Recovery), "its entry in the recovery index")
	a.expect(a.listingMatches(stored.Listing), "its entry in the lists")
}

func (a *Audit) noteMatches(stored []byte) bool {
	want, needed := a.State.Note()
	if !needed || len(stored) == 0 {
		return !needed && len(stored) == 0
	}
	got := noteOf(stored)
	if got.Children == nil {
		want.Children = nil // Format 1 lacks them, which only causes needless wakes.
	}
	return sameJSON(want, got)
}

func (a *Audit) listingMatches(got *persistence.Listing) bool {
	want := a.listing()
	if want == nil || got == nil {
		return want == got
	}
	var info session.Info
	if err := json.Unmarshal(got.Data, &info); err != nil {
		return false
	}
	return want.Time == got.Time && sameScopes(want.Scopes, got.Scopes) && sameJSON(&info, a.listed)
}

// requiredScopes leaves out the list of the sessions with jobs, which format 1 lacks.
func requiredScopes(scopes []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return scope == withJobs })
}

func sameScopes(want, got []string) bool {
	return slices.Equal(want, got) || slices.Equal(requiredScopes(want), got)
}

func (a *Audit) expect(matches bool, what string) {
	if !matches {
		a.Faults = append(a.Faults, what+" does not match its events")
	}
}

func sameJSON(a, b any) bool {
	x, errX := codec.Marshal(a)
	y, errY := codec.Marshal(b)
	return errX == nil && errY == nil && bytes.Equal(x, y)
}

func (a *Audit) listing() *persistence.Listing {
	if a.listed == nil {
		return nil
	}
	listing, _ := listingOf(*a.listed, &a.State) // It was decoded from JSON, so it encodes.
	return listing
}

// Scopes returns the lists that must hold the session.
func (a *Audit) Scopes() []string {
	if listing := a.listing(); listing != nil {
		return requiredScopes(listing.Scopes)
	}
	return nil
}

// Seal returns the last update of a session's copy: its indexes, and the events of
// [lifecycle.Freeze], which keep the copy from repeating the original's work.
func (a *Audit) Seal(env lifecycle.Env) (*persistence.Update, error) {
	return a.seal(env, lifecycle.Freeze{})
}

func (a *Audit) seal(env lifecycle.Env, freeze lifecycle.Freeze) (*persistence.Update, error) {
	env.Epoch = a.owner.Epoch
	env.Draining = true
	d, err := lifecycle.Decide(&a.State, env, freeze)
	if err != nil {
		return nil, err
	}
	c := &persistence.Commit{Stream: a.owner.Session}
	if len(d.Events) > 0 {
		c, err = newCommit(a.owner, d.Events, d.After)
	} else if note, needed := a.State.Note(); needed {
		c.Recovery, err = json.Marshal(note)
	}
	if err != nil {
		return nil, err
	}
	if c.Listing == nil {
		c.Listing = a.listing()
	}
	return &persistence.Update{Commit: *c, Indexed: true}, nil
}

// Listed returns the sessions in a list.
func (s *Store) Listed(scope string) (map[string]bool, error) {
	listed := map[string]bool{}
	err := s.journal.List(persistence.ListQuery{Scope: scope}, func(at persistence.Position, _ []byte) bool {
		listed[at.Stream] = true
		return true
	})
	return listed, readError("", err)
}
