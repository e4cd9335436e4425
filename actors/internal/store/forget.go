package store

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/troupe/troupe/persistence"
)

// forgetPrefix and a session's id name a stream that reminds the host to tell a relay of
// the session's deletion. The session's own stream is erased, so it cannot hold that.
const forgetPrefix = "forget_"

// toForget returns the scope of a relay's reminders.
func toForget(relay string) string { return fmt.Sprintf("f%.8x", sha256.Sum256([]byte(relay))) }

// RemindToForget notes that a relay knows a session which is about to be erased.
// It can be repeated.
func (s *Store) RemindToForget(relay, id string) error {
	head, err := s.journal.Head(forgetPrefix + id)
	if err != nil {
		return err
	}
	return s.journal.Append(&persistence.Commit{
		Stream:  forgetPrefix + id,
		Epoch:   head.Epoch + 1,
		Seq:     head.Next,
		Revive:  true,
		Records: [][]byte{[]byte("{}")},
		Listing: &persistence.Listing{Scopes: []string{toForget(relay)}},
	})
}

// ToForget returns up to limit erased sessions that a relay still knows.
func (s *Store) ToForget(relay string, limit int) (erased []string, err error) {
	err = s.journal.List(persistence.ListQuery{Scope: toForget(relay)}, func(at persistence.Position, _ []byte) bool {
		id := strings.TrimPrefix(at.Stream, forgetPrefix)
		// Until it is erased, the session could be registered again. After an error, the
		// next call looks again.
		if head, _ := s.journal.Head(id); head.Erased {
			erased = append(erased, id)
		}
		return len(erased) < limit
	})
	return erased, err
}

// Forgotten removes a session's reminder.
func (s *Store) Forgotten(id string) error {
	head, err := s.journal.Head(forgetPrefix + id)
	if err != nil || head.Erased {
		return err
	}
	return s.journal.Erase(forgetPrefix+id, head.Epoch)
}
