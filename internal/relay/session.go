package relay

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// done is the body of a success that has nothing to tell.
var done = map[string]bool{"success": true}

func (h *hub) getUser(*request) (any, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return wire.User{Name: h.user, Organizations: h.orgs}, nil
}

func (h *hub) getSessions(*request) (any, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sessions(), nil
}

func (h *hub) getInstances(*request) (any, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	list := wire.Instances{Instances: []wire.Instance{}}
	for _, host := range h.hosts {
		if host.instance != nil {
			list.Instances = append(list.Instances, *host.instance)
		}
	}
	return list, nil
}

func (h *hub) register(r *request) (any, error) {
	var body wire.Register
	if err := r.decode(&body, maxBodyBytes); err != nil {
		return nil, err
	}
	id := body.SessionID
	if id == "" || wire.Clip(id, wire.MaxID) != id {
		return nil, errInvalidBody
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.store.Register(h.user, id)
	if errors.Is(err, store.ErrTooManySessions) {
		return nil, refusal{http.StatusUnprocessableEntity, "too_many_sessions"}
	}
	reply := wire.Registered{ID: id, IngestPath: wire.PathIngest(id)}
	if len(h.orgs) > 0 {
		reply.AccountID = h.orgs[0]
	}
	return reply, err
}

// withSession calls f, under the hub's lock, with the session in the request's
// path, if that is registered and the user may see it.
func (h *hub) withSession(r *request, f func(id string, s store.Session) (any, error)) (any, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	id := r.PathValue("id")
	s, found, err := h.store.Session(h.user, id)
	if err != nil {
		return nil, err
	}
	if !found || h.foreign(s.OrgID) {
		return nil, refusal{http.StatusNotFound, wire.SessionNotFound}
	}
	return f(id, s)
}

func (h *hub) getSession(r *request) (any, error) {
	return h.withSession(r, func(id string, s store.Session) (any, error) {
		return wire.Stored{ID: id, Title: s.Title, OrgID: s.OrgID}, nil
	})
}

func (h *hub) deleteSession(r *request) (any, error) {
	return h.withSession(r, func(id string, _ store.Session) (any, error) { return done, h.store.Delete(h.user, id) })
}

// ingest keeps a session's organization, and drops all else that it is given.
func (h *hub) ingest(r *request) (any, error) {
	var body wire.Ingest
	if err := r.decode(&body, maxIngestBytes); err != nil {
		return nil, err
	}
	var claims []string
	for _, item := range body.Data {
		var meta wire.Meta
		if item.Type == wire.ItemMeta && json.Unmarshal(item.Data, &meta) != nil {
			return nil, errInvalidBody
		}
		if meta.OrgID != "" {
			claims = append(claims, strings.ToLower(meta.OrgID))
		}
	}
	return h.withSession(r, func(id string, s store.Session) (any, error) {
		before := s.OrgID
		for _, s.OrgID = range claims {
			if h.foreign(s.OrgID) {
				return nil, refusal{http.StatusForbidden, wire.NotAMember}
			}
		}
		if s.OrgID == before {
			return done, nil
		}
		return done, h.store.Update(h.user, id, s)
	})
}
