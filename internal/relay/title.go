package relay

import (
	"strings"
	"time"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// awaited reports whether a session's title has yet to be seen at its host.
func awaited(s store.Session) bool {
	return s.Rename.Title != "" && s.Rename.Title == s.Title && s.Rename.Agreed.IsZero()
}

// reconcile returns a session as it is after a heartbeat that has a title, and
// whether the host is to be told to adopt the stored one.
//
// A rename can cross a title that the host posts. The host then adopts a title
// that the relay has already replaced, and never reports that. So a rename is
// kept until no copy of it can be on its way, and a host that turns up with a
// replaced one is told again.
func reconcile(s store.Session, title string, now time.Time) (_ store.Session, tell bool) {
	switch r := s.Rename; {
	case r.Title == "":
	case now.Sub(r.Asked) >= wire.RenameLifetime:
		s.Rename = store.Rename{}
	case title != s.Title:
		if tell = awaited(s) || title == r.Title; tell {
			s.Rename = store.Rename{Title: s.Title, Asked: r.Asked}
		}
	case r.Agreed.IsZero():
		s.Rename.Agreed = now
	case now.Sub(r.Agreed) >= wire.SilenceTimeout:
		s.Rename = store.Rename{}
	}
	return s, tell
}

func (h *hub) reconcileTitle(host *host, claim wire.Session) {
	before, _, err := h.store.Session(h.user, claim.ID)
	if h.failed(err) {
		return
	}
	s, tell := reconcile(before, claim.Title, time.Now().UTC())
	if s != before && h.failed(h.store.Update(h.user, claim.ID, s)) {
		return
	}
	if tell {
		host.send(system(wire.SessionRenamed, wire.Renamed{SessionID: claim.ID, Title: s.Title}))
	}
}

// readTitle returns a request's title, trimmed.
func readTitle(r *request) (t wire.Title, err error) {
	if err := r.decode(&t, maxBodyBytes); err != nil {
		return t, err
	}
	t.Title = strings.TrimSpace(t.Title)
	if t.Title == "" || wire.Clip(t.Title, wire.MaxTitle) != t.Title {
		return t, errInvalidBody
	}
	return t, nil
}

func (h *hub) postTitle(r *request) (any, error) {
	t, err := readTitle(r)
	if err != nil {
		return nil, err
	}
	return h.withSession(r, func(id string, s store.Session) (any, error) {
		if t.Generated && !wire.IsDefaultTitle(s.Title) {
			return wire.Titled{}, nil
		}
		s.Title = t.Title
		return wire.Titled{Title: t.Title, Applied: true}, h.storeTitle(id, s)
	})
}

// postRename stores the title too. Were that left to a request of its own, a
// host's title could come between the two, and each end would keep the other's.
func (h *hub) postRename(r *request) (any, error) {
	t, err := readTitle(r)
	if err != nil {
		return nil, err
	}
	return h.withSession(r, func(id string, s store.Session) (any, error) {
		s.Title, s.Rename = t.Title, store.Rename{Title: t.Title, Asked: time.Now().UTC()}
		if err := h.storeTitle(id, s); err != nil {
			return nil, err
		}
		owner := h.owners[id]
		if owner != nil {
			owner.send(system(wire.SessionRenamed, wire.Renamed{SessionID: id, Title: t.Title}))
		}
		return wire.Notified{Delivered: owner != nil}, nil
	})
}

func (h *hub) storeTitle(id string, s store.Session) error {
	if err := h.store.Update(h.user, id, s); err != nil {
		return err
	}
	h.broadcast(wire.SessionUpdated, wire.Updated{
		Source: "v2", Session: wire.Renamed{SessionID: id, Title: s.Title}, ChangedAt: time.Now().UTC().Format(time.RFC3339Nano),
	})
	return nil
}
