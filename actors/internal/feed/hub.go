package feed

import (
	"context"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// AllSessions stands in for a session's id, to listen to every session.
const AllSessions = ""

// Hub passes live events to the listeners on this node, on the publisher's goroutine.
// The zero value is ready to use.
type Hub struct {
	mu sync.RWMutex
	// bySession also has the key [AllSessions]. A slice is replaced and never changed, so that
	// it can be read after the lock is released.
	bySession, byUser map[string][]*Listener
}

// Listener receives live events. Its functions must not block, and may run for several
// sessions at once.
type Listener struct {
	// Events, if set, gets one or more events of one session, and whether the session is
	// busy after them.
	Events func(events []session.Event, busy bool)
	// Gap, if set, is called when this node cannot deliver a journaled event of a user's session.
	Gap func(user string)
}

// Listen adds a listener to a session, or to [AllSessions], until stop is called.
func (h *Hub) Listen(id string, l Listener) (stop func()) { return h.add(&h.bySession, id, &l) }

// ListenToUser adds a listener to all sessions of one user, until stop is called.
func (h *Hub) ListenToUser(user string, l Listener) (stop func()) { return h.add(&h.byUser, user, &l) }

func (h *Hub) add(listeners *map[string][]*Listener, key string, l *Listener) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if *listeners == nil {
		*listeners = map[string][]*Listener{}
	}
	table := *listeners
	table[key] = append(slices.Clip(table[key]), l)
	return func() { h.remove(table, key, l) }
}

func (h *Hub) remove(table map[string][]*Listener, key string, l *Listener) {
	h.mu.Lock()
	defer h.mu.Unlock()
	rest := slices.DeleteFunc(slices.Clone(table[key]), func(other *Listener) bool { return other == l })
	if len(rest) == 0 {
		delete(table, key)
		return
	}
	table[key] = rest
}

// listenersOf returns those who listen to all sessions, to all of the user's, and to this one.
func (h *Hub) listenersOf(user, id string) [3][]*Listener {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return [3][]*Listener{h.bySession[AllSessions], h.byUser[user], h.bySession[id]}
}

func (h *Hub) hasListeners(user, id string) bool {
	groups := h.listenersOf(user, id)
	return len(groups[0])+len(groups[1])+len(groups[2]) > 0
}

// Publish gives events, which are all of one session, to that session's listeners.
func (h *Hub) Publish(events []session.Event, busy bool) {
	if len(events) == 0 {
		return
	}
	for _, group := range h.listenersOf(events[0].User, events[0].Session) {
		for _, l := range group {
			if l.Events != nil {
				l.Events(events, busy)
			}
		}
	}
}

// publishGap tells a session's listeners that they will miss one of its events.
func (h *Hub) publishGap(user, id string) {
	for _, group := range h.listenersOf(user, id) {
		for _, l := range group {
			if l.Gap != nil {
				l.Gap(user)
			}
		}
	}
}

// waitForFlag returns nil once flag is raised, and an error if ctx ends or closing is closed first.
func waitForFlag(ctx context.Context, closing <-chan struct{}, flag await.Flag) error {
	select {
	case <-flag:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-closing:
		return op.ErrClosing
	}
}
