package relay

import (
	"net/url"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/troupe/troupe/internal/relay/wire"
)

// A host is the state of one connectionId. A reconnect replaces its peer, and keeps its claims
// and its pending commands.
type host struct {
	*peer
	instance *wire.Instance
	// claims are the sessions in the host's last heartbeat. Another host may own some of them by
	// now.
	claims []wire.Session
	// subscribed holds the sessions for which the current peer was sent a subscribe frame.
	subscribed map[string]bool
}

// serveHost serves a host's connection until its socket is closed.
func (h *hub) serveHost(p *peer) {
	p.limiter = rate.NewLimiter(hostRate, hostBurst)
	silence := time.AfterFunc(wire.SilenceTimeout, func() { p.end(closeHeartbeatTimeout) })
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

// joinHost adds a new host, or gives a known one its new peer. It returns nil if it refuses p.
func (h *hub) joinHost(p *peer) *host {
	h.mu.Lock()
	defer h.mu.Unlock()
	joined := h.host(p.id)
	full := joined == nil && len(h.hosts) >= maxHosts
	h.admit(p, full)
	if p.ended() {
		return nil
	}
	if joined == nil {
		joined = &host{}
		h.hosts = append(h.hosts, joined)
	} else {
		joined.end(closeReplaced)
	}
	joined.peer = p
	joined.subscribed = map[string]bool{}
	h.broadcast(wire.HostConnected, wire.Connection{ConnectionID: p.id})
	for _, v := range h.viewers {
		for id := range v.subscriptions {
			if h.mayOwn(joined, id) && !joined.subscribed[id] {
				joined.subscribe(id)
			}
		}
	}
	return joined
}

// mayOwn reports whether a host owns a session, or might because no host has claimed it.
func (h *hub) mayOwn(host *host, sessionID string) bool {
	owner := h.owners[sessionID]
	return owner == nil || owner == host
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
	host.subscribed[sessionID] = true
	host.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: sessionID})
}

func (host *host) unsubscribe(sessionID string) {
	delete(host.subscribed, sessionID)
	host.send(wire.Frame{Type: wire.TypeUnsubscribe, SessionID: sessionID})
}

func (h *hub) fromHost(host *host, f *wire.Frame) {
	switch f.Type {
	case wire.TypeHeartbeat:
		h.heartbeat(host, f)
	case wire.TypeEvent:
		if f.Event == wire.EventSnapshot && !h.watched(f.SessionID) {
			// A host keeps its subscriptions while it is disconnected, so it may have
			// missed the unsubscribe frame.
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
		host.instance = f.Instance
		host.instance.ConnectionID = host.id
	}
	for _, s := range f.Sessions {
		h.reconcileTitle(host, s)
	}
	h.claim(host, f.Sessions)
	h.broadcast(wire.SessionsHeartbeat, wire.Sessions{ConnectionID: host.id, Sessions: h.visibleSessions(host)})
	host.send(wire.Frame{Type: wire.TypeHeartbeatAck})
}

// claim makes a host the owner of these sessions, and of no others.
func (h *hub) claim(host *host, sessions []wire.Session) {
	before := host.claims
	claimed := map[string]bool{}
	host.claims = nil
	for _, s := range sessions {
		if claimed[s.ID] {
			continue
		}
		claimed[s.ID] = true
		host.claims = append(host.claims, sanitize(s))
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

// setOwner gives a session to another host, or to none if owner is nil. It settles the pending
// commands whose outcome that decides.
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
		if c.sessionID != sessionID {
			continue
		}
		switch {
		case owner == nil && c.name == wire.ExitCLI:
			h.settle(c, success) // The host has dropped the session, as the command asked.
		case owner != nil && owner != c.host:
			h.settle(c, ownerChanged)
		}
	}
}

// sanitize shortens a claim's texts, and removes any credentials from its Git URL.
func sanitize(s wire.Session) wire.Session {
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

// forward sends an event to the viewers that subscribe to its session or to that session's root.
func (h *hub) forward(f *wire.Frame) {
	var text []byte // Encoded once, and only if a viewer wants it.
	for _, v := range h.viewers {
		if !h.receives(v, f) {
			continue
		}
		if text == nil {
			text = wire.JSON(wire.Frame{
				Type:            wire.TypeEvent,
				SessionID:       f.SessionID,
				ParentSessionID: f.ParentSessionID,
				Event:           f.Event,
				Data:            f.Data,
			})
		}
		v.sendText(text)
	}
}

// receives reports whether v gets the event f.
func (h *hub) receives(v *viewer, f *wire.Frame) bool {
	if v.subscriptions[f.ParentSessionID] {
		return true
	}
	if !v.subscriptions[f.SessionID] {
		return false
	}
	// Only a root has its organization stored, so subscribing to a descendant checked nothing.
	return f.ParentSessionID == "" || h.mayAccess(f.ParentSessionID)
}
