package relay

import (
	"net/url"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/troupe/troupe/internal/relay/wire"
)

// A host is a connectionId. It outlives a peer that a reconnect replaces, and so
// do its claims and its pending commands.
type host struct {
	*peer
	instance *wire.Instance
	// claims are those of the last heartbeat. Another host may own some by now.
	claims []wire.Session
	// told has the sessions that this peer was sent a subscription for.
	told map[string]bool
}

// serveHost returns when the peer's socket is closed.
func (h *hub) serveHost(p *peer) {
	p.budget = rate.NewLimiter(hostRate, hostBurst)
	silence := time.AfterFunc(wire.SilenceTimeout, func() { p.end(endSilent) })
	defer silence.Stop()
	host := h.joinHost(p)
	p.run(func(f *wire.Frame) {
		silence.Reset(wire.SilenceTimeout)
		h.mu.Lock()
		defer h.mu.Unlock()
		if !p.ended() {
			h.fromHost(host, f)
		}
	}, func() { h.leaveHost(p) })
}

func (h *hub) host(connectionID string) *host {
	for _, host := range h.hosts {
		if host.id == connectionID {
			return host
		}
	}
	return nil
}

func (h *hub) joinHost(p *peer) *host {
	h.mu.Lock()
	defer h.mu.Unlock()
	joined := h.host(p.id)
	switch {
	case !h.admit(p, joined == nil && len(h.hosts) >= maxHosts):
		return nil
	case joined == nil:
		joined = &host{}
		h.hosts = append(h.hosts, joined)
	default:
		joined.end(endReplaced)
	}
	joined.peer, joined.told = p, map[string]bool{}
	h.broadcast(wire.HostConnected, wire.Connection{ConnectionID: p.id})
	for _, v := range h.viewers {
		for id := range v.subscriptions {
			if owner := h.owners[id]; !joined.told[id] && (owner == nil || owner == joined) {
				joined.subscribe(id)
			}
		}
	}
	return joined
}

func (h *hub) leaveHost(p *peer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	left := h.host(p.id)
	if left == nil || left.peer != p {
		return
	}
	h.hosts = slices.DeleteFunc(h.hosts, func(other *host) bool { return other == left })
	h.claim(left, nil)
	for _, c := range h.pending {
		if c.host == left {
			h.settle(c, plainError(wire.Disconnected))
		}
	}
	h.broadcast(wire.HostDisconnected, wire.Connection{ConnectionID: p.id})
}

func (host *host) subscribe(sessionID string) {
	host.told[sessionID] = true
	host.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: sessionID})
}

func (host *host) unsubscribe(sessionID string) {
	delete(host.told, sessionID)
	host.send(wire.Frame{Type: wire.TypeUnsubscribe, SessionID: sessionID})
}

func (h *hub) fromHost(host *host, f *wire.Frame) {
	switch f.Type {
	case wire.TypeHeartbeat:
		h.heartbeat(host, f)
	case wire.TypeEvent:
		if f.Event == wire.EventSnapshot && !h.watched(f.SessionID) {
			// A host keeps its subscriptions through an outage, and may so miss their end.
			host.unsubscribe(f.SessionID)
		}
		h.forward(f)
	case wire.TypeResponse, typeOversized:
		if c := h.pending[f.ID]; c != nil && c.host == host {
			h.settle(c, c.outcome(f))
		}
	}
}

func (h *hub) heartbeat(host *host, f *wire.Frame) {
	if f.Instance != nil {
		host.instance, f.Instance.ConnectionID = f.Instance, host.id
	}
	for _, s := range f.Sessions {
		h.reconcileTitle(host, s)
	}
	h.claim(host, f.Sessions)
	h.broadcast(wire.SessionsHeartbeat, wire.Sessions{ConnectionID: host.id, Sessions: h.shown(host)})
	host.send(wire.Frame{Type: wire.TypeHeartbeatAck})
}

// claim makes a host the owner of these sessions, and of no others.
func (h *hub) claim(host *host, sessions []wire.Session) {
	before, claimed := host.claims, map[string]bool{}
	host.claims = nil
	for _, s := range sessions {
		if claimed[s.ID] {
			continue
		}
		claimed[s.ID], host.claims = true, append(host.claims, tidy(s))
		if h.owners[s.ID] != host {
			h.setOwner(s.ID, host)
		}
	}
	for _, s := range before {
		if !claimed[s.ID] && h.owners[s.ID] == host {
			h.setOwner(s.ID, nil)
		}
	}
}

// setOwner gives a session to another host, or to none.
func (h *hub) setOwner(sessionID string, owner *host) {
	if owner == nil {
		delete(h.owners, sessionID)
	} else {
		h.owners[sessionID] = owner
		if h.watched(sessionID) {
			owner.subscribe(sessionID)
		}
	}
	for _, c := range h.pending {
		switch {
		case c.sessionID != sessionID:
		case owner == nil && c.name == wire.ExitCLI:
			h.settle(c, success)
		case owner != nil && owner != c.host:
			h.settle(c, ownerChanged)
		}
	}
}

// tidy bounds a claim's texts, and drops credentials that a host left in its URL.
func tidy(s wire.Session) wire.Session {
	if u, err := url.Parse(s.GitURL); err == nil && u.User != nil {
		u.User = nil
		s.GitURL = u.String()
	}
	s.Title = wire.Clip(s.Title, wire.MaxTitle)
	for _, text := range []*string{&s.Status, &s.GitURL, &s.GitBranch, &s.Platform} {
		*text = wire.Clip(*text, maxDetail)
	}
	return s
}

// forward sends an event to the subscribers of its session or of that one's root.
func (h *hub) forward(f *wire.Frame) {
	var text []byte
	for _, v := range h.viewers {
		if !v.subscriptions[f.SessionID] && !v.subscriptions[f.ParentSessionID] {
			continue
		}
		// An organization is stored for a root, and holds for its descendants.
		if f.ParentSessionID != "" && !v.subscriptions[f.ParentSessionID] && h.denied(f.ParentSessionID) {
			continue
		}
		if text == nil {
			text = wire.JSON(wire.Frame{
				Type: wire.TypeEvent, SessionID: f.SessionID, ParentSessionID: f.ParentSessionID, Event: f.Event, Data: f.Data,
			})
		}
		v.sendText(text)
	}
}
