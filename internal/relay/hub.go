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

// A hub is all that one user has at the relay. Nothing that holds its lock
// waits for the network.
type hub struct {
	user  string
	store *store.Store
	log   *zap.Logger
	// budget and requests bound the user's HTTP requests.
	budget   *rate.Limiter
	requests chan struct{}

	mu       sync.Mutex
	closed   *ending
	orgs     []string
	hosts    []*host // in the order in which they came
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
	return &hub{
		user: user, store: db, log: log.With(zap.String("user", user)),
		budget: rate.NewLimiter(requestRate, requestBurst), requests: make(chan struct{}, maxRequests),
		orgs: u.Orgs, owners: map[string]*host{}, pending: map[string]*command{}, outcomes: outcomes,
	}, err
}

// admit reports whether a peer may join, and ends it if not. The token is
// checked again, since a revocation may have come since the peer showed it.
func (h *hub) admit(p *peer, crowded bool) bool {
	valid, err := h.store.Valid(p.token)
	switch {
	case h.closed != nil:
		p.end(*h.closed)
	case h.failed(err):
		p.end(endBroken)
	case !valid:
		p.end(endRevoked)
	case crowded:
		p.end(endCrowded)
	default:
		p.log.Info("connected")
	}
	return !p.ended()
}

// failed logs an error of the store, and reports whether there was one.
func (h *hub) failed(err error) bool {
	if err != nil {
		h.log.Error("the store failed", zap.Error(err))
	}
	return err != nil
}

func (h *hub) peers() (peers []*peer) {
	for _, host := range h.hosts {
		peers = append(peers, host.peer)
	}
	for _, v := range h.viewers {
		peers = append(peers, v.peer)
	}
	return peers
}

func (h *hub) close(e ending) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = &e
	for _, p := range h.peers() {
		p.end(e)
	}
}

// revoked ends the connections of a token that the store no longer has.
func (h *hub) revoked(t store.Token) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.peers() {
		if p.token.ID == t.ID {
			p.end(endRevoked)
		}
	}
}

// reloadOrgs takes from viewers the sessions that the user can no longer see.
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
			if h.denied(id) {
				h.unsubscribe(v, id)
			}
		}
	}
	h.broadcast(wire.SessionsList, h.sessions())
	return nil
}

// foreign reports whether org names an organization that the user is not in.
func (h *hub) foreign(org string) bool {
	return org != "" && !slices.Contains(h.orgs, strings.ToLower(org))
}

// denied reports whether a session belongs to an organization that the user has
// left. When the store cannot tell, it does.
func (h *hub) denied(sessionID string) bool {
	s, _, err := h.store.Session(h.user, sessionID)
	return h.failed(err) || h.foreign(s.OrgID)
}

func system(event string, data any) wire.Frame {
	return wire.Frame{Type: wire.TypeSystem, Event: event, Data: wire.JSON(data)}
}

// broadcast sends a system event to every viewer.
func (h *hub) broadcast(event string, data any) {
	text := wire.JSON(system(event, data))
	for _, v := range h.viewers {
		v.sendText(text)
	}
}

// sessions lists the root sessions that have an owner.
func (h *hub) sessions() wire.Sessions {
	list := wire.Sessions{Sessions: []wire.Session{}}
	for _, host := range h.hosts {
		for _, s := range h.shown(host) {
			if s.ParentSessionID == "" {
				list.Sessions = append(list.Sessions, s)
			}
		}
	}
	return list
}

// shown returns a host's sessions as viewers see them.
func (h *hub) shown(host *host) []wire.Session {
	shown := []wire.Session{}
	for _, s := range host.claims {
		stored, _, err := h.store.Session(h.user, s.ID)
		if h.owners[s.ID] != host || h.failed(err) || h.foreign(stored.OrgID) {
			continue
		}
		if awaited(stored) {
			s.Title = stored.Title
		}
		s.ConnectionID = host.id
		shown = append(shown, s)
	}
	return shown
}
