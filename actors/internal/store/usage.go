package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// lateUsage is how long after its last update an idle session may still have used a model,
	// as for a title, or by the clock of another node.
	lateUsage = session.Millis(24 * time.Hour / time.Millisecond)
	// maxReplayed bounds the sessions of format 1 whose tallies are kept in memory.
	maxReplayed = 50_000
)

// listedUsage is the part of a session's list entry that accounts for it. It is written with
// the events that change it, so counting costs no write of its own.
type listedUsage struct {
	// Tallies are the recent ones. An entry of format 1 has none, and any other has a list
	// once the session has usage, even if that is only copied.
	Tallies []lifecycle.Tally `json:"tallies,omitzero"`
	// Omitted is the latest Since of the tallies that are left out.
	Omitted session.Millis `json:"omitted,omitempty"`
	Bytes   int64          `json:"bytes,omitempty"`
}

func listedUsageOf(state *lifecycle.State) listedUsage {
	u := listedUsage{Tallies: state.RecentTallies(), Bytes: state.Bytes}
	for _, t := range state.Tallies[:len(state.Tallies)-len(u.Tallies)] {
		u.Omitted = max(u.Omitted, t.Since)
	}
	if u.Tallies == nil && state.Info.Usage != (session.Usage{}) {
		u.Tallies = []lifecycle.Tally{}
	}
	return u
}

// usageEntry decodes no more of a list entry than accounting needs.
type usageEntry struct {
	User      string        `json:"user"`
	Directory string        `json:"directory"`
	Usage     session.Usage `json:"usage"`
	listedUsage
}

// lacksTallies reports whether the entry is of format 1, and its session has usage.
func (e usageEntry) lacksTallies() bool { return e.Tallies == nil && e.Usage != session.Usage{} }

// covers reports whether the entry has all of its session's tallies from a time on.
func (e usageEntry) covers(since session.Millis) bool {
	return !e.lacksTallies() && (e.Omitted == 0 || e.Omitted < since)
}

// replayedTallies are those of sessions whose entries lack them. They stay right for as long
// as that is so, since the commit of any new usage replaces the entry.
type replayedTallies struct {
	mu        sync.Mutex
	bySession map[string][]lifecycle.Tally
}

// get returns nil for a session that has not been replayed.
func (r *replayedTallies) get(id string) []lifecycle.Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.bySession[id]
}

func (r *replayedTallies) put(id string, tallies []lifecycle.Tally) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.bySession) < maxReplayed {
		r.bySession[id] = append([]lifecycle.Tally{}, tallies...)
	}
}

// ListedTallies returns the user and the recent tallies of a session's list entry.
func ListedTallies(listing *persistence.Listing) (user string, recent []lifecycle.Tally) {
	var entry usageEntry
	_ = json.Unmarshal(listing.Data, &entry) // A damaged entry has none.
	return entry.User, entry.Tallies
}

// TallyKey tells a tally from all others. Session is empty for the sum of deleted sessions' tallies.
type TallyKey struct {
	User, Session, Model string
	Since                session.Millis
}

// KeyOf returns the key of one of a session's tallies.
func KeyOf(user, id string, t lifecycle.Tally) TallyKey {
	return TallyKey{User: user, Session: id, Model: t.Model, Since: t.Since}
}

// Tallies hold the latest known reading of each tally.
type Tallies map[TallyKey]lifecycle.Used

// Take keeps a reading, unless a later one is known. So readings may come twice, and in any order.
func (all Tallies) Take(key TallyKey, used lifecycle.Used) {
	if used.Exceeds(all[key]) {
		all[key] = used
	}
}

// Whose selects the sessions of one user, or of all.
type Whose struct {
	Everyone bool
	// User is empty for the holder of the password.
	User string
}

// Includes reports whether the selection has a user's sessions.
func (w Whose) Includes(user string) bool { return w.Everyone || w.User == user }

func (w Whose) scope() string {
	if w.Everyone || w.User == "" {
		return AllSessions
	}
	return OfUser(w.User)
}

// Read returns the tallies from a midnight on, of the sessions that exist and of those that
// were deleted. It reads only the list entries of those that were at work since then, and
// passes over a session that is damaged.
//
// The order of its reads makes it miss nothing. A session leaves the recovery index with an
// update that moves it up in the lists, and leaves those only once it is in the ledger.
func (u *Usage) Read(ctx context.Context, whose Whose, since session.Millis) (Tallies, error) {
	all := Tallies{}
	take := func(user, id string, tallies []lifecycle.Tally) {
		for _, t := range tallies {
			if t.Since >= since && whose.Includes(user) {
				all.Take(KeyOf(user, id, t), t.Used)
			}
		}
	}
	toReplay, err := u.store.Notes()
	if err != nil {
		return nil, err
	}
	format1 := map[string]bool{}
	q := persistence.ListQuery{Scope: whose.scope(), After: &persistence.Position{Time: int64(max(since-lateUsage, 0))}}
	err = u.store.journal.List(q, func(at persistence.Position, data []byte) bool {
		var entry usageEntry
		err := json.Unmarshal(data, &entry)
		if entry.lacksTallies() {
			format1[at.Stream] = true
			entry.Tallies = u.replayed.get(at.Stream)
		}
		if err == nil && entry.covers(since) {
			take(entry.User, at.Stream, entry.Tallies)
			delete(toReplay, at.Stream)
		} else {
			toReplay[at.Stream] = lifecycle.Note{}
		}
		return ctx.Err() == nil
	})
	if err != nil {
		return nil, readError("", err)
	}
	for id := range toReplay {
		if user, _ := u.store.UserOf(id); ctx.Err() != nil || !whose.Includes(user) {
			continue
		}
		state, err := u.store.latest(id)
		if errors.Is(err, session.ErrNotFound) || errors.Is(err, persistence.ErrCorrupt) {
			continue
		}
		if err != nil {
			return nil, err
		}
		take(state.Info.User, id, state.Tallies)
		if format1[id] {
			u.replayed.put(id, state.Tallies)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return all, u.readDeleted(func(k keptTally) { take(k.User, k.Session, []lifecycle.Tally{k.Tally}) })
}

// latest returns the state of a session that its owner may be adding to.
func (s *Store) latest(id string) (state *lifecycle.State, err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %s does not replay: %v", persistence.ErrCorrupt, id, r)
		}
	}()
	state = s.cachedState(id)
	if state == nil {
		state = &lifecycle.State{}
	}
	return state, s.Replay(id, state.Next, func(e session.Event) bool {
		state.Apply(e)
		return true
	})
}

// Sizes visits a user's sessions with the estimate of their transcripts. It reads this node's
// copy of the lists, and no event.
func (s *Store) Sizes(user string, visit func(id, directory string, bytes int64)) error {
	q := persistence.ListQuery{Scope: Whose{User: user}.scope(), Local: true}
	err := s.journal.List(q, func(at persistence.Position, data []byte) bool {
		var entry usageEntry
		if err := json.Unmarshal(data, &entry); err == nil && entry.User == user {
			visit(at.Stream, entry.Directory, entry.Bytes)
		}
		return true
	})
	return readError("", err)
}
