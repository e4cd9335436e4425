package uplink

import (
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

const (
	// maxSubscriptions bounds the sessions that viewers watch. One more replaces the oldest.
	maxSubscriptions = 128
	// maxDescendants bounds those that are remembered under each. One that has been
	// forgotten is found again by its next journaled event.
	maxDescendants = 256
	// maxSnapshots bounds the snapshots under way.
	maxSnapshots = 32
	// maxQueued bounds the events that wait for the relay. Past it they are all
	// dropped, and snapshots take their place.
	maxQueued = 8192
)

// feed queues the events of the subscribed sessions and their descendants.
type feed struct {
	grown     await.Flag
	ancestors func(id string) []string

	mu            sync.Mutex
	subscriptions []*subscription // the oldest first
	queue         []queued
	serial        int
	// snapshotting holds the subscriptions whose snapshots are under way.
	snapshotting []*subscription
}

type subscription struct {
	id string
	// The feed's lock guards these. A stale subscription needs a new snapshot, and
	// descendants numbers the sessions in the order of their latest events.
	stale       bool
	descendants map[string]int

	// The forwarder and the sender of a snapshot use these in turn. root is empty until the first snapshot.
	root  string
	since snapshotPoint
}

type queued struct {
	session.Event
	under *subscription
}

func (f *feed) subscribe(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.remove(id)
	if s == nil {
		s = &subscription{id: id, descendants: map[string]int{}}
	}
	if len(f.subscriptions) == maxSubscriptions {
		f.remove(f.subscriptions[0].id)
	}
	s.stale = true
	f.subscriptions = append(f.subscriptions, s)
	f.grown.Raise()
}

func (f *feed) unsubscribe(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.remove(id)
}

// abandon ends a subscription whose session was not on offer. One that the relay
// has asked for again since stays, as the session may be back.
func (f *feed) abandon(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscriptions = slices.DeleteFunc(f.subscriptions, func(other *subscription) bool { return other == s && !s.stale })
}

func (f *feed) remove(id string) *subscription {
	for i, s := range f.subscriptions {
		if s.id == id {
			f.subscriptions = slices.Delete(f.subscriptions, i, i+1)
			return s
		}
	}
	return nil
}

// resubscribe has a new snapshot sent for every subscription.
func (f *feed) resubscribe() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.markStale(f.subscriptions...)
}

// refresh has a new snapshot sent for one subscription.
func (f *feed) refresh(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.markStale(s)
}

func (f *feed) markStale(subscriptions ...*subscription) {
	for _, s := range subscriptions {
		s.stale = true
	}
	f.grown.Raise()
}

func (f *feed) subscribed() (ids []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.subscriptions {
		ids = append(ids, s.id)
	}
	return ids
}

// follow adds a descendant to a subscription.
func (f *feed) follow(s *subscription, id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.adopt(s, id)
}

func (f *feed) adopt(s *subscription, id string) {
	f.serial++
	s.descendants[id] = f.serial
	if len(s.descendants) <= maxDescendants {
		return
	}
	oldest := id
	for other, heard := range s.descendants {
		if heard < s.descendants[oldest] {
			oldest = other
		}
	}
	delete(s.descendants, oldest)
}

func (s *subscription) covers(id string) bool { return s.id == id || s.descendants[id] != 0 }

// add takes one session's events, inside its actor.
func (f *feed) add(events []session.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		under := f.route(e)
		if under == nil {
			continue
		}
		if len(f.queue) == maxQueued {
			f.queue = nil
			f.markStale(f.subscriptions...)
		}
		f.queue = append(f.queue, queued{e, under})
		f.grown.Raise()
	}
}

// route returns the subscription that e falls under, its session's own if it has
// one, and lets all of them follow a child that e tells of.
func (f *feed) route(e session.Event) (under *subscription) {
	parent, child := "", ""
	switch d := e.Data.(type) {
	case session.Created:
		parent = d.Parent
		child = e.Session
	case session.Delegated:
		parent = e.Session
		child = d.Child
	}
	f.recall(e)
	for _, s := range f.subscriptions {
		if parent != "" && s.covers(parent) {
			f.adopt(s, child)
		}
		if s.id == e.Session || under == nil && s.covers(e.Session) {
			under = s
		}
	}
	return under
}

// recall adds e's session back to the full subscriptions that may have dropped it.
func (f *feed) recall(e session.Event) {
	if _, isDelta := e.Data.(session.Delta); isDelta {
		return
	}
	ancestors := sync.OnceValue(func() []string { return f.ancestors(e.Session) })
	for _, s := range f.subscriptions {
		if len(s.descendants) < maxDescendants {
			continue
		}
		if s.descendants[e.Session] != 0 || slices.Contains(ancestors(), s.id) {
			f.adopt(s, e.Session)
		}
	}
}

// take returns the events that may be sent now, and the subscriptions that need a
// snapshot after them. The caller must [feed.release] each of those.
func (f *feed) take() (events []queued, stale []*subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var held []queued
	for _, e := range f.queue {
		if f.awaitsSnapshot(e) {
			held = append(held, e)
		} else {
			events = append(events, e)
		}
	}
	f.queue = held
	for _, s := range f.subscriptions {
		// An earlier subscription's snapshot of the same session must go first.
		underWay := slices.ContainsFunc(f.snapshotting, func(other *subscription) bool { return other.id == s.id })
		if s.stale && !underWay && len(f.snapshotting) < maxSnapshots {
			s.stale = false
			stale = append(stale, s)
			f.snapshotting = append(f.snapshotting, s)
		}
	}
	return events, stale
}

// awaitsSnapshot reports whether e must follow a snapshot that is under way.
func (f *feed) awaitsSnapshot(e queued) bool {
	return slices.ContainsFunc(f.snapshotting, func(s *subscription) bool { return s == e.under || s.covers(e.Session) })
}

// release lets the events go on that a snapshot has held back.
func (f *feed) release(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshotting = slices.DeleteFunc(f.snapshotting, func(other *subscription) bool { return other == s })
	f.grown.Raise()
}
