package relay

import (
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/troupe/troupe/internal/relay/wire"
)

// A viewer is a connected client, such as the web page, that watches and steers sessions.
type viewer struct {
	*peer
	subscriptions map[string]bool // by session
}

// serveViewer serves a viewer's connection until its socket is closed.
func (h *hub) serveViewer(p *peer) {
	p.limiter = rate.NewLimiter(viewerRate, viewerBurst)
	v := &viewer{peer: p, subscriptions: map[string]bool{}}
	h.joinViewer(v)
	var pinging sync.WaitGroup
	defer pinging.Wait()
	pinging.Go(p.keepAlive)
	p.run(func(f *wire.Frame) {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !p.ended() {
			h.fromViewer(v, f)
		}
	}, func() { h.leaveViewer(v) })
}

func (h *hub) joinViewer(v *viewer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var replaced *viewer
	others := 0
	for _, other := range h.viewers {
		if other.ended() {
			continue
		}
		if other.id == v.id {
			replaced = other
		} else {
			others++
		}
	}
	h.admit(v.peer, others >= maxViewers)
	if v.ended() {
		return
	}
	if replaced != nil {
		replaced.end(closeReplaced)
	}
	h.viewers = append(h.viewers, v)
	v.send(systemFrame(wire.SessionsList, h.sessions()))
}

// leaveViewer removes a viewer. Its pending commands keep running, so that their outcomes are
// stored when it reconnects and repeats them.
func (h *hub) leaveViewer(v *viewer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.viewers = slices.DeleteFunc(h.viewers, func(other *viewer) bool { return other == v })
	for id := range v.subscriptions {
		h.unsubscribe(v, id)
	}
}

func (h *hub) fromViewer(v *viewer, f *wire.Frame) {
	switch f.Type {
	case wire.TypePing:
		v.send(wire.Frame{Type: wire.TypePong, Nonce: f.Nonce})
	case wire.TypeSubscribe:
		h.subscribe(v, f.SessionID)
	case wire.TypeUnsubscribe:
		h.unsubscribe(v, f.SessionID)
	case wire.TypeCommand:
		h.handleCommand(v, f)
	}
}

// subscribe forwards every subscription to the host, not only the first for a session, because
// each viewer needs the state that the host sends in reply.
func (h *hub) subscribe(v *viewer, sessionID string) {
	if !v.subscriptions[sessionID] && len(v.subscriptions) >= maxSubscriptions {
		v.end(closeTooManySubscriptions)
		return
	}
	v.send(systemFrame(wire.SessionsList, h.sessions()))
	if !h.mayAccess(sessionID) {
		return
	}
	v.subscriptions[sessionID] = true
	for _, host := range h.hosts {
		if h.mayOwn(host, sessionID) {
			host.subscribe(sessionID)
		}
	}
}

func (h *hub) unsubscribe(v *viewer, sessionID string) {
	delete(v.subscriptions, sessionID)
	if h.watched(sessionID) {
		return
	}
	for _, host := range h.hosts {
		if host.subscribed[sessionID] {
			host.unsubscribe(sessionID)
		}
	}
}

// watched reports whether any viewer subscribes to a session.
func (h *hub) watched(sessionID string) bool {
	return slices.ContainsFunc(h.viewers, func(v *viewer) bool { return v.subscriptions[sessionID] })
}
