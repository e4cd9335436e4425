package store

import (
	"cmp"
	"errors"
	"time"
)

// maxSessions is how many sessions a user can register.
const maxSessions = 1_000_000

// ErrTooManySessions refuses a registration beyond a user's limit.
var ErrTooManySessions = errors.New("the user has too many sessions")

// A Session is one that a host has registered.
type Session struct {
	Title string `json:"title,omitzero"`
	OrgID string `json:"orgId,omitzero"`
	// Rename is the last title that a host was asked to adopt.
	Rename Rename `json:"rename,omitzero"`
}

// A Rename is a title on its way to a host.
type Rename struct {
	Title string    `json:"title"`
	Asked time.Time `json:"asked"`
	// Agreed is when a heartbeat first had the session's stored title.
	Agreed time.Time `json:"agreed,omitzero"`
}

func sessionKey(user, id string) string { return "session/" + user + "/" + id }

// Session returns one of a user's sessions, if it is registered.
func (s *Store) Session(user, id string) (Session, bool, error) {
	return get[Session](s, sessionKey(user, id))
}

// Register adds a session, unless it is there.
func (s *Store) Register(user, id string) error {
	if _, found, err := s.Session(user, id); found || err != nil {
		return err
	}
	count, _, err := get[int](s, "count/"+user)
	if err != nil || count >= maxSessions {
		return cmp.Or(err, ErrTooManySessions)
	}
	return s.write(map[string]any{sessionKey(user, id): Session{}, "count/" + user: count + 1})
}

// Update replaces a session that is registered.
func (s *Store) Update(user, id string, session Session) error {
	return s.write(map[string]any{sessionKey(user, id): session})
}

// Delete erases a session that is registered.
func (s *Store) Delete(user, id string) error {
	count, _, err := get[int](s, "count/"+user)
	if err != nil {
		return err
	}
	return s.write(map[string]any{sessionKey(user, id): nil, "count/" + user: count - 1})
}
