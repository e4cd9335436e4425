package relay

import (
	"slices"
	"strings"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// A hub holds one user's hosts, viewers and pending commands. Nothing waits for the network
// while it holds the hub's lock.
type hub struct {
	user  string
	store *store.Store
	log   *zap.Logger
	// limiter limits the rate of the user's HTTP requests, and requests how many run at once.
	limiter  *rate.Limiter
	requests chan struct{}

	mu       sync.Mutex
	closed   *closeReason // set once the relay is stopping
	orgs     []string
	hosts    []*host // oldest first
	viewers  []*viewer
	owners   map[string]*host    // by session
	pending  map[string]*command // by the id that the host was given
	outcomes *store.Outcomes
}

func newHub(user string, db *store.Store, log *zap.Logger) (*hub, error) {
	u, err := db.User(user)
	if err != nil {
		return nil, err
	}
	outcomes, err := db.Outcomes(user)
	if err != nil {
		return nil, err
	}
	return &hub{
		user:     user,
		store:    db,
		log:      log.With(zap.String("user", user)),
		limiter:  rate.NewLimiter(requestRate, requestBurst),
		requests: make(chan struct{}, maxRequests),
		orgs:     u.Orgs,
		owners:   map[string]*host{},
		pending:  map[string]*command{},
		outcomes: outcomes,
	}, nil
}

// admit ends a new peer that may not join. full says that the user has no room for it.
// The token is checked again, because it may have been revoked since the request was
// authenticated.
func (h *hub) admit(p *peer, full bool) {
	valid, err := h.store.Valid(p.token)
	switch {
	case h.closed != nil:
		p.end(*h.closed)
	case err != nil:
		h.logStoreError(err)
		p.end(closeStoreFailed)
	case !valid:
		p.end(closeRevoked)
	case full:
		p.end(closeTooManyConnections)
	default:
		p.log.Info("connected")
	}
}

func (h *hub) logStoreError(err error) { h.log.Error("the store failed", zap.Error(err)) }

func (h *hub) peers() (peers []*peer) {
	for _, host := range h.hosts {
		peers = append(peers, host.peer)
	}
	for _, v := range h.viewers {
		peers = append(peers, v.peer)
	}
	return peers
}

func (h *hub) close(reason closeReason) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = &reason
	for _, p := range h.peers() {
		p.end(reason)
	}
}

// disconnectToken ends the connections of a token that is revoked or has expired.
func (h *hub) disconnectToken(t store.Token) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.peers() {
		if p.token.ID == t.ID {
			p.end(closeRevoked)
		}
	}
}

// reloadOrgs reads the user's organizations again, and unsubscribes viewers from the sessions
// that the user may no longer access.
func (h *hub) reloadOrgs() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	u, err := h.store.User(h.user)
	if err != nil {
		return err
	}
	h.orgs = u.Orgs
	for _, v := range h.viewers {
		for id := range v.subscriptions {
			if !h.mayAccess(id) {
				h.unsubscribe(v, id)
			}
		}
	}
	h.broadcast(wire.SessionsList, h.sessions())
	return nil
}

// mayAccessOrg reports whether org is empty or one of the user's organizations.
func (h *hub) mayAccessOrg(org string) bool {
	return org == "" || slices.Contains(h.orgs, strings.ToLower(org))
}

// mayAccess reports whether the user may access a session. It is false if the session
// belongs to an organization that the user has left, or if the store cannot be read.
func (h *hub) mayAccess(sessionID string) bool {
	s, _, err := h.store.Session(h.user, sessionID)
	if err != nil {
		h.logStoreError(err)
		return false
	}
	return h.mayAccessOrg(s.OrgID)
}

func systemFrame(event string, data any) wire.Frame {
	return wire.Frame{Type: wire.TypeSystem, Event: event, Data: wire.JSON(data)}
}

// broadcast sends a system event to every viewer.
func (h *hub) broadcast(event string, data any) {
	text := wire.JSON(systemFrame(event, data))
	for _, v := range h.viewers {
		v.sendText(text)
	}
}

// sessions lists the root sessions that have an owner.
func (h *hub) sessions() wire.Sessions {
	list := wire.Sessions{Sessions: []wire.Session{}}
	for _, host := range h.hosts {
		for _, s := range h.visibleSessions(host) {
			if s.ParentSessionID == "" {
				list.Sessions = append(list.Sessions, s)
			}
		}
	}
	return list
}

// visibleSessions returns the sessions that a host owns and the user may access. A session
// that is being renamed has its new title.
func (h *hub) visibleSessions(host *host) []wire.Session {
	visible := []wire.Session{}
	for _, s := range host.claims {
		if h.owners[s.ID] != host {
			continue
		}
		stored, _, err := h.store.Session(h.user, s.ID)
		if err != nil {
			h.logStoreError(err)
			continue
		}
		if !h.mayAccessOrg(stored.OrgID) {
			continue
		}
		if renamePending(stored) {
			s.Title = stored.Title
		}
		s.ConnectionID = host.id
		visible = append(visible, s)
	}
	return visible
}
