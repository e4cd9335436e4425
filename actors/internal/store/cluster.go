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
	if err := s.journal.Settle(id); err != nil {
		return persistence.Head{}, err
	}
	return s.Head(id)
}

// Due returns that part of the recovery index which this host is to look after.
func (s *Store) Due() (map[string]lifecycle.Note, error) {
	return readNotes(s.journal.Due)
}

// DirectoryOf returns a session's directory as its listing has it, or "". It reads no event.
func (s *Store) DirectoryOf(id string) string { return Directory(s.journal.Scopes(id)) }

// Events decodes a change, and reports whether the session is busy after it. The events
// have no Directory. If one cannot be read, the others are returned with the error.
func (s *Store) Events(c port.Change, now session.Millis) (events []session.Event, busy bool, err error) {
	if c.Erased {
		return []session.Event{{Session: c.Stream, Seq: c.Seq, Time: now, Data: session.Deleted{}}}, false, nil
	}
	for i, record := range c.Records {
		e, decodeErr := s.decode(c.Stream, c.Seq+uint64(i), record)
		if decodeErr != nil {
			err = decodeErr
			continue
		}
		events = append(events, e)
	}
	return events, noteOf(c.Recovery).State.Busy(), err
}

// Directory returns the directory of a session that is in these lists, or "".
func Directory(scopes []string) string {
	for _, scope := range scopes {
		if dir, ok := strings.CutPrefix(scope, InDirectory("")); ok {
			return dir
		}
	}
	return ""
}
