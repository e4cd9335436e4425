package store

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

const (
	// UsageStream names the rolling log of what deleted sessions have used.
	UsageStream = "usage"

	// settleAfter is how long a deleted session's tallies keep its id. A report or a backup that
	// has read the session just before its deletion needs that, so as not to count it twice.
	settleAfter = session.Millis(time.Hour / time.Millisecond)
	// maxKept bounds the tallies that one append keeps, and those that it settles.
	maxKept = 256
)

// IsUsageStream reports whether a stream holds the usage of deleted sessions.
func IsUsageStream(stream string) bool { return strings.TrimSuffix(stream, spareSuffix) == UsageStream }

// Usage is what sessions have used of models. A session holds its own tallies, and just before
// it is erased they move to a ledger. That soon adds them up, so it grows with the days, users
// and models, and not with the sessions. It is safe for concurrent use.
type Usage struct {
	store    *Store
	replayed replayedTallies

	log rolling
	// kept is the state of the log, and nextSettling when to look for tallies to settle. The log's lock guards both.
	kept         map[TallyKey]keptTally
	nextSettling session.Millis

	keeping groupCommit[keptTally]
}

// keptTally is a record of the ledger. One without a session is a day's sum.
type keptTally struct {
	User    string `json:"user,omitempty"`
	Session string `json:"session,omitempty"`
	lifecycle.Tally
	// At is when it was kept.
	At session.Millis `json:"at,omitempty"`
	// Settled moves the tally that the ledger has under this key into its day's sum.
	Settled bool `json:"settled,omitempty"`
}

func (k keptTally) key() TallyKey { return KeyOf(k.User, k.Session, k.Tally) }

// Usage returns the usage of the store's sessions. It reads nothing. Keep it: it caches the ledger.
func (s *Store) Usage() *Usage {
	u := &Usage{store: s}
	u.replayed.bySession = map[string][]lifecycle.Tally{}
	u.log = rolling{journal: s.journal, name: UsageStream, state: u}
	return u
}

// Keep puts the tallies of a session that is about to be erased in the ledger. It can be repeated.
func (u *Usage) Keep(state *lifecycle.State, now session.Millis) error {
	var own []keptTally
	for _, t := range state.Tallies {
		own = append(own, keptTally{User: state.Info.User, Session: state.Info.ID, Tally: t, At: now})
	}
	fits := func(batch []keptTally, _ keptTally) bool { return len(batch) < maxKept }
	return u.keeping.commit(own, fits, func(batch []keptTally) error { return u.append(batch, now) })
}

// append writes those of a batch's tallies that are news, and settles old ones with them.
func (u *Usage) append(batch []keptTally, now session.Millis) error {
	return u.log.write(func() ([][]byte, error) {
		records := u.dueToSettle(now)
		for _, k := range batch {
			if k.Exceeds(u.kept[k.key()].Used) {
				records = append(records, k)
			}
		}
		return marshalEach(records)
	})
}

// dueToSettle returns the records that settle old tallies. It leaves those of a session whose
// erasure is still to come, since another attempt at that would keep them again.
func (u *Usage) dueToSettle(now session.Millis) (due []keptTally) {
	if now < u.nextSettling {
		return nil
	}
	for _, k := range u.kept {
		if k.Session == "" || now-k.At < settleAfter {
			continue
		}
		if head, err := u.store.journal.Head(k.Session); err == nil && head.Erased {
			due = append(due, keptTally{User: k.User, Session: k.Session, Tally: lifecycle.Tally{Since: k.Since, Model: k.Model}, Settled: true})
		}
		if len(due) == maxKept {
			break
		}
	}
	if len(due) == 0 {
		u.nextSettling = now + settleAfter/60
	}
	return due
}

func (u *Usage) readDeleted(visit func(keptTally)) error {
	return u.log.read(func(bool) {
		for _, k := range u.kept {
			visit(k)
		}
	})
}

func (u *Usage) reset() { u.kept = map[TallyKey]keptTally{} }

func (u *Usage) apply(record []byte) error {
	var k keptTally
	if err := json.Unmarshal(record, &k); err != nil {
		return err
	}
	old := u.kept[k.key()]
	switch {
	case k.Settled:
		delete(u.kept, k.key())
		sum := keptTally{User: k.User, Tally: lifecycle.Tally{Since: lifecycle.DayStart(k.Since), Model: k.Model}}
		sum.Used = u.kept[sum.key()].Plus(old.Used)
		u.kept[sum.key()] = sum
	case k.Exceeds(old.Used):
		u.kept[k.key()] = k
	}
	return nil
}

func (u *Usage) records() ([][]byte, error) {
	return marshalEach(slices.SortedFunc(maps.Values(u.kept), func(a, b keptTally) int {
		return cmp.Or(cmp.Compare(a.Since, b.Since), cmp.Compare(a.User, b.User),
			cmp.Compare(a.Model, b.Model), cmp.Compare(a.Session, b.Session))
	}))
}
