package relay

import (
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/troupe/troupe/internal/relay/wire"
)

type viewer struct {
	*peer
	subscriptions map[string]bool // by session
}

// serveViewer returns when the peer's socket is closed.
func (h *hub) serveViewer(p *peer) {
	p.budget = rate.NewLimiter(viewerRate, viewerBurst)
	v := &viewer{peer: p, subscriptions: map[string]bool{}}
	h.joinViewer(v)
	var probing sync.WaitGroup
	defer probing.Wait()
	probing.Go(p.probe)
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
		switch {
		case other.ended():
		case other.id == v.id:
			replaced = other
		default:
			others++
		}
	}
	if !h.admit(v.peer, others >= maxViewers) {
		return
	}
	if replaced != nil {
		replaced.end(endReplaced)
	}
	h.viewers = append(h.viewers, v)
	v.send(system(wire.SessionsList, h.sessions()))
}

// leaveViewer lets the viewer's commands go on, so that their outcomes are
// there when it comes back and repeats them.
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
		h.command(v, f)
	}
}

// subscribe passes on every subscription, not only a session's first, since
// each viewer needs what the host replays.
func (h *hub) subscribe(v *viewer, sessionID string) {
	if !v.subscriptions[sessionID] && len(v.subscriptions) >= maxSubscriptions {
		v.end(endGreedy)
		return
	}
	v.send(system(wire.SessionsList, h.sessions()))
	if h.denied(sessionID) {
		return
	}
	v.subscriptions[sessionID] = true
	owner := h.owners[sessionID]
	for _, host := range h.hosts {
		if owner == nil || owner == host {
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
		if host.told[sessionID] {
			host.unsubscribe(sessionID)
		}
	}
}

func (h *hub) watched(sessionID string) bool {
	return slices.ContainsFunc(h.viewers, func(v *viewer) bool { return v.subscriptions[sessionID] })
}
