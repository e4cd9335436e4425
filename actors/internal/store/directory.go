package store

import "github.com/troupe/troupe/actors/session"

// DirectoryAt returns the directory that a session had at the event seq. That is where
// its next move started from, or current if it has not moved since.
func (s *Store) DirectoryAt(id string, seq uint64, current string) (string, error) {
	directory := current
	err := s.Replay(id, seq, func(e session.Event) bool {
		switch d := e.Data.(type) {
		case session.Created:
			directory = d.Directory
			return false
		case session.Switched:
			if d.Previous.Location != nil {
				directory = d.Previous.Location.Directory
				return false
			}
		}
		return true
	})
	return directory, err
}
