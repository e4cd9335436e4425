package relay

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// renamePending reports whether a session was renamed and its host has not yet reported the new title.
func renamePending(s store.Session) bool {
	return s.Rename.Title != "" && s.Rename.Title == s.Title && s.Rename.Confirmed.IsZero()
}

// reconcile compares a stored session with the title in its host's heartbeat. It returns
// the session to store, and whether the host must be sent the stored title again.
//
// A rename on its way to the host can cross a title that the host is posting. The host then
// adopts a title that the relay has already replaced, and never reports that it did. So the
// relay remembers a rename until no copy of it can still be in transit, and corrects a host
// whose heartbeat shows the replaced title.
func reconcile(s store.Session, hostTitle string, now time.Time) (updated store.Session, resend bool) {
	rename := s.Rename
	if rename.Title == "" {
		return s, false
	}
	switch {
	case now.Sub(rename.Requested) >= wire.RenameLifetime:
		s.Rename = store.Rename{} // No host adopted it in time.
	case hostTitle != s.Title:
		if renamePending(s) || hostTitle == rename.Title {
			s.Rename = store.Rename{Title: s.Title, Requested: rename.Requested}
			return s, true
		}
	case rename.Confirmed.IsZero():
		s.Rename.Confirmed = now
	case now.Sub(rename.Confirmed) >= wire.SilenceTimeout:
		s.Rename = store.Rename{} // No copy of it can still be in transit.
	}
	return s, false
}

func (h *hub) reconcileTitle(host *host, claim wire.Session) {
	before, _, err := h.store.Session(h.user, claim.ID)
	if err != nil {
		h.logStoreError(err)
		return
	}
	s, resend := reconcile(before, claim.Title, time.Now().UTC())
	if s != before {
		if err := h.store.Update(h.user, claim.ID, s); err != nil {
			h.logStoreError(err)
			return
		}
	}
	if resend {
		host.send(systemFrame(wire.SessionRenamed, wire.Renamed{SessionID: claim.ID, Title: s.Title}))
	}
}

// readTitle returns a request's title, trimmed.
func readTitle(r *request) (t wire.Title, err error) {
	if err := r.decode(&t, maxBodyBytes); err != nil {
		return t, err
	}
	t.Title = strings.TrimSpace(t.Title)
	if t.Title == "" || utf8.RuneCountInString(t.Title) > wire.MaxTitle {
		return t, errInvalidBody
	}
	return t, nil
}

// postTitle stores a title that a host has set. A generated title replaces only a default one.
func (h *hub) postTitle(r *request) (wire.Titled, error) {
	t, err := readTitle(r)
	if err != nil {
		return wire.Titled{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id, s, err := h.findSession(r)
	if err != nil {
		return wire.Titled{}, err
	}
	if t.Generated && !wire.IsDefaultTitle(s.Title) {
		return wire.Titled{Applied: false}, nil
	}
	s.Title = t.Title
	if err := h.storeTitle(id, s); err != nil {
		return wire.Titled{}, err
	}
	return wire.Titled{Title: t.Title, Applied: true}, nil
}

// postRename stores a viewer's title and sends it to the session's owner, in one step. With
// two requests, a host's title could arrive between them, and the relay and the host would
// each end up with the other's title.
func (h *hub) postRename(r *request) (wire.Notified, error) {
	t, err := readTitle(r)
	if err != nil {
		return wire.Notified{}, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	id, s, err := h.findSession(r)
	if err != nil {
		return wire.Notified{}, err
	}
	s.Title = t.Title
	s.Rename = store.Rename{Title: t.Title, Requested: time.Now().UTC()}
	if err := h.storeTitle(id, s); err != nil {
		return wire.Notified{}, err
	}
	owner := h.owners[id]
	if owner != nil {
		owner.send(systemFrame(wire.SessionRenamed, wire.Renamed{SessionID: id, Title: t.Title}))
	}
	return wire.Notified{Delivered: owner != nil}, nil
}

// storeTitle stores s, and tells every viewer its title.
func (h *hub) storeTitle(id string, s store.Session) error {
	if err := h.store.Update(h.user, id, s); err != nil {
		return err
	}
	h.broadcast(wire.SessionUpdated, wire.Updated{
		Source:    "v2",
		Session:   wire.Renamed{SessionID: id, Title: s.Title},
		ChangedAt: time.Now().UTC().Format(time.RFC3339Nano),
	})
	return nil
}
