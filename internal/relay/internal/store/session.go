package store

import (
	"errors"
	"time"
)

// maxSessions is how many sessions a user can register.
const maxSessions = 1_000_000

// ErrTooManySessions refuses a registration beyond a user's limit.
var ErrTooManySessions = errors.New("the user has too many sessions")

// A Session is what is stored for a session that a host has registered.
type Session struct {
	Title string `json:"title,omitzero"`
	OrgID string `json:"orgId,omitzero"`
	// Rename is the last title that a host was asked to adopt.
	Rename Rename `json:"rename,omitzero"`
}

// A Rename is a title that a viewer has set, and that a host is asked to adopt.
type Rename struct {
	Title     string    `json:"title"`
	Requested time.Time `json:"asked"`
	// Confirmed is when a heartbeat first showed the session's stored title.
	Confirmed time.Time `json:"agreed,omitzero"`
}

func sessionKey(user, id string) string { return "session/" + user + "/" + id }

// Session returns one of a user's sessions, if it is registered.
func (s *Store) Session(user, id string) (Session, bool, error) {
	return get[Session](s, sessionKey(user, id))
}

// Register adds a session, unless it is already registered.
func (s *Store) Register(user, id string) error {
	_, found, err := s.Session(user, id)
	if err != nil {
		return err
	}
	if found {
		return nil
	}
	count, _, err := get[int](s, "count/"+user)
	if err != nil {
		return err
	}
	if count >= maxSessions {
		return ErrTooManySessions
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
