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
	// maxDescendants limits the descendants that one subscription remembers. A forgotten one is
	// found again at its next journaled event.
	maxDescendants = 256
	// maxSyncFrames bounds the sync frames under way.
	maxSyncFrames = 32
	// maxQueued bounds the events that wait for the relay. Past it they are all
	// dropped, and sync frames take their place.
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
	// syncing holds the subscriptions whose sync frames are under way.
	syncing []*subscription
}

type subscription struct {
	id string
	// stale says that the subscription needs a new sync frame. The feed's lock guards it.
	stale bool
	// descendants maps each descendant to the feed's serial at the time it was last seen,
	// so that the oldest can be evicted. The feed's lock guards it.
	descendants map[string]int

	// root and since need no lock: the forwarder and the sender of a sync frame never use them
	// at the same time. root is empty until the first sync frame.
	root  string
	since syncPoint
}

// queued is an event, with the subscription that it is sent for.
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

// abandon ends a subscription to a session that viewers may not reach. It keeps one that the
// relay has asked for again in the meantime, because the session may be back.
func (f *feed) abandon(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.stale {
		return
	}
	f.subscriptions = slices.DeleteFunc(f.subscriptions, func(other *subscription) bool { return other == s })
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

// resubscribe schedules a new sync frame for every subscription.
func (f *feed) resubscribe() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.markStale(f.subscriptions...)
}

// refresh schedules a new sync frame for one subscription.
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
	f.addDescendant(s, id)
}

// addDescendant adds a descendant to s, and evicts the oldest if s has too many.
func (f *feed) addDescendant(s *subscription, id string) {
	f.serial++
	s.descendants[id] = f.serial
	if len(s.descendants) <= maxDescendants {
		return
	}
	oldest := id
	for other, lastSeen := range s.descendants {
		if lastSeen < s.descendants[oldest] {
			oldest = other
		}
	}
	delete(s.descendants, oldest)
}

func (s *subscription) covers(id string) bool { return s.id == id || s.descendants[id] != 0 }

// add queues one session's events. It runs inside that session's actor, so it must not block.
func (f *feed) add(events []session.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		if _, isOutput := e.Data.(session.Output); isOutput {
			continue // Viewers get a command's output with its result.
		}
		under := f.route(e)
		if under == nil {
			continue
		}
		if len(f.queue) == maxQueued {
			f.queue = nil
			f.markStale(f.subscriptions...)
		}
		f.queue = append(f.queue, queued{Event: e, under: under})
		f.grown.Raise()
	}
}

// route returns the subscription that e is sent for, preferring the one to e's own session. If
// e announces a child, every subscription that covers the parent starts to follow it.
func (f *feed) route(e session.Event) (under *subscription) {
	var parent, child string
	switch d := e.Data.(type) {
	case session.Created:
		parent = d.Parent
		child = e.Session
	case session.Delegated:
		parent = e.Session
		child = d.Child
	}
	f.restoreEvicted(e)
	for _, s := range f.subscriptions {
		if parent != "" && s.covers(parent) {
			f.addDescendant(s, child)
		}
		if s.id == e.Session || (under == nil && s.covers(e.Session)) {
			under = s
		}
	}
	return under
}

// restoreEvicted adds e's session back to the full subscriptions that may have evicted it.
func (f *feed) restoreEvicted(e session.Event) {
	if _, isDelta := e.Data.(session.Delta); isDelta {
		return
	}
	ancestors := sync.OnceValue(func() []string { return f.ancestorsOf(e) })
	for _, s := range f.subscriptions {
		if len(s.descendants) < maxDescendants {
			continue
		}
		if s.descendants[e.Session] != 0 || slices.Contains(ancestors(), s.id) {
			f.addDescendant(s, e.Session)
		}
	}
}

// ancestorsOf returns the ancestors of e's session. A new session's parent is taken from
// the event, since one that is being imported is not listed under its parent yet.
func (f *feed) ancestorsOf(e session.Event) []string {
	if created, ok := e.Data.(session.Created); ok && created.Parent != "" {
		return append(f.ancestors(created.Parent), created.Parent)
	}
	return f.ancestors(e.Session)
}

// take returns the events that may be sent now, and the subscriptions that need a
// sync frame after them. The caller must [feed.release] each of those.
func (f *feed) take() (events []queued, stale []*subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var held []queued
	for _, e := range f.queue {
		if f.awaitsSyncFrame(e) {
			held = append(held, e)
		} else {
			events = append(events, e)
		}
	}
	f.queue = held
	for _, s := range f.subscriptions {
		// An earlier subscription's sync frame of the same session must go first.
		inProgress := slices.ContainsFunc(f.syncing, func(other *subscription) bool { return other.id == s.id })
		if s.stale && !inProgress && len(f.syncing) < maxSyncFrames {
			s.stale = false
			stale = append(stale, s)
			f.syncing = append(f.syncing, s)
		}
	}
	return events, stale
}

// awaitsSyncFrame reports whether e must follow a sync frame that is under way.
func (f *feed) awaitsSyncFrame(e queued) bool {
	return slices.ContainsFunc(f.syncing, func(s *subscription) bool { return s == e.under || s.covers(e.Session) })
}

// release lets through the events that were held back for the sync frame of s.
func (f *feed) release(s *subscription) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.syncing = slices.DeleteFunc(f.syncing, func(other *subscription) bool { return other == s })
	f.grown.Raise()
}
