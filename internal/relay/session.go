package relay

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// An acknowledgement is the reply to a request that has no result.
type acknowledgement struct {
	Success bool `json:"success"`
}

func (h *hub) getUser(*request) (wire.User, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return wire.User{Name: h.user, Organizations: h.orgs}, nil
}

func (h *hub) getSessions(*request) (wire.Sessions, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sessions(), nil
}

func (h *hub) getInstances(*request) (wire.Instances, error) {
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

func (h *hub) register(r *request) (wire.Registered, error) {
	var body wire.Register
	if err := r.decode(&body, maxBodyBytes); err != nil {
		return wire.Registered{}, err
	}
	id := body.SessionID
	if id == "" || utf8.RuneCountInString(id) > wire.MaxID {
		return wire.Registered{}, errInvalidBody
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	err := h.store.Register(h.user, id)
	if errors.Is(err, store.ErrTooManySessions) {
		return wire.Registered{}, refusal{http.StatusUnprocessableEntity, "too_many_sessions"}
	}
	if err != nil {
		return wire.Registered{}, err
	}
	reply := wire.Registered{ID: id, IngestPath: wire.PathIngest(id)}
	if len(h.orgs) > 0 {
		reply.AccountID = h.orgs[0]
	}
	return reply, nil
}

// findSession returns the session in the request's path, if it is registered and the user
// may access it. The caller holds the hub's lock.
func (h *hub) findSession(r *request) (id string, s store.Session, err error) {
	id = r.PathValue("id")
	s, found, err := h.store.Session(h.user, id)
	if err != nil {
		return "", store.Session{}, err
	}
	if !found || !h.mayAccessOrg(s.OrgID) {
		return "", store.Session{}, refusal{http.StatusNotFound, wire.SessionNotFound}
	}
	return id, s, nil
}

func (h *hub) getSession(r *request) (wire.Stored, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	id, s, err := h.findSession(r)
	if err != nil {
		return wire.Stored{}, err
	}
	return wire.Stored{ID: id, Title: s.Title, OrgID: s.OrgID}, nil
}

func (h *hub) deleteSession(r *request) (acknowledgement, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	id, _, err := h.findSession(r)
	if err != nil {
		return acknowledgement{}, err
	}
	if err := h.store.Delete(h.user, id); err != nil {
		return acknowledgement{}, err
	}
	return acknowledgement{Success: true}, nil
}

// ingest stores the last organization that the body names for a session, and ignores the
// rest of the body. The user must be in every organization that it names.
func (h *hub) ingest(r *request) (acknowledgement, error) {
	orgs, err := readIngestOrgs(r)
	if err != nil {
		return acknowledgement{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id, s, err := h.findSession(r)
	if err != nil {
		return acknowledgement{}, err
	}
	before := s.OrgID
	for _, org := range orgs {
		if !h.mayAccessOrg(org) {
			return acknowledgement{}, refusal{http.StatusForbidden, wire.NotAMember}
		}
		s.OrgID = org
	}
	if s.OrgID != before {
		if err := h.store.Update(h.user, id, s); err != nil {
			return acknowledgement{}, err
		}
	}
	return acknowledgement{Success: true}, nil
}

// readIngestOrgs returns the organizations that an ingest request names, in lower case.
func readIngestOrgs(r *request) ([]string, error) {
	var body wire.Ingest
	if err := r.decode(&body, maxIngestBytes); err != nil {
		return nil, err
	}
	var orgs []string
	for _, item := range body.Data {
		if item.Type != wire.ItemMeta {
			continue
		}
		var meta wire.Meta
		if err := json.Unmarshal(item.Data, &meta); err != nil {
			return nil, errInvalidBody
		}
		if meta.OrgID != "" {
			orgs = append(orgs, strings.ToLower(meta.OrgID))
		}
	}
	return orgs, nil
}
