package actors

import (
	"context"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// everySession is the topic of those who listen to all sessions.
const everySession = ""

// hub passes events from coordinators to listeners, in the coordinators' own
// goroutines. So an event has reached them before its command is answered.
type hub struct {
	mu        sync.RWMutex
	listeners map[string][]*listener // a slice is replaced, never changed
	gaps      sync.Map               // the topic of each *func() that listens for gaps
}

// A listener gets one session's events in order, with whether the session is
// busy after them. It must not block.
type listener func(events []session.Event, busy bool)

func (h *hub) listen(topic string, l listener) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners == nil {
		h.listeners = map[string][]*listener{}
	}
	h.listeners[topic] = append(slices.Clip(h.listeners[topic]), &l)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.listeners[topic] = slices.DeleteFunc(slices.Clone(h.listeners[topic]), func(other *listener) bool { return other == &l })
		if len(h.listeners[topic]) == 0 {
			delete(h.listeners, topic)
		}
	}
}

// listenForGaps has f called when the listeners of a topic have missed events. It must
// not block.
func (h *hub) listenForGaps(topic string, f func()) (stop func()) {
	h.gaps.Store(&f, topic)
	return func() { h.gaps.Delete(&f) }
}

// publishGap says that some of a session's events cannot be published.
func (h *hub) publishGap(id string) {
	for f, topic := range h.gaps.Range {
		if topic == everySession || topic == id {
			(*f.(*func()))()
		}
	}
}

// heard reports whether anyone listens to a session.
func (h *hub) heard(id string) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return len(h.listeners[everySession])+len(h.listeners[id]) > 0
}

func (h *hub) publish(events []session.Event, busy bool) {
	if len(events) == 0 {
		return
	}
	h.mu.RLock()
	topics := [...][]*listener{h.listeners[everySession], h.listeners[events[0].Session]}
	h.mu.RUnlock()
	for _, listeners := range topics {
		for _, l := range listeners {
			(*l)(events, busy)
		}
	}
}

// raised returns once flag is up, or the caller or the host is done.
func raised(ctx, life context.Context, flag await.Flag) error {
	select {
	case <-flag:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-life.Done():
		return op.ErrClosing
	}
}
