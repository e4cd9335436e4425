package store

import (
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Settle returns the end of a session's journal, after which no append that is in
// doubt can land.
func (s *Store) Settle(id string) (persistence.Head, error) {
	if node, ok := s.journal.(port.Node); ok {
		if err := node.Settle(id); err != nil {
			return persistence.Head{}, err
		}
	}
	return s.Head(id)
}

// Due returns that part of the recovery index which this host is to look after.
func (s *Store) Due() (map[string]lifecycle.Note, error) {
	if node, ok := s.journal.(port.Node); ok {
		return readNotes(node.Due)
	}
	return s.Notes()
}

// Events returns those of a change, with no Directory, and whether the session is
// busy after them.
func (s *Store) Events(c port.Change, now session.Millis) (events []session.Event, busy bool, err error) {
	if c.Erased {
		return []session.Event{{Session: c.Stream, Seq: c.Seq, Time: now, Data: session.Deleted{}}}, false, nil
	}
	for i, record := range c.Records {
		if e, failed := s.decode(c.Stream, c.Seq+uint64(i), record); failed != nil {
			err = failed
		} else {
			events = append(events, e)
		}
	}
	return events, noteOf(c.Recovery).State.Busy(), err
}

// Directory returns that of a session which is in these lists, or "".
func Directory(scopes []string) string {
	for _, scope := range scopes {
		if dir, ok := strings.CutPrefix(scope, InDirectory("")); ok {
			return dir
		}
	}
	return ""
}
