package store

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// RecentTranscript is [Store.Transcript] for a caller that has the session's last events
// in memory. Those are not read and decoded again.
func (s *Store) RecentTranscript(
	state *lifecycle.State, tail []session.Event, from uint64, visit func(session.Message) bool,
) error {
	recent := &Store{journal: s.journal, tail: tail}
	return recent.Transcript(state, from, visit)
}
