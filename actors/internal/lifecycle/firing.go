package lifecycle

import (
	"fmt"

	"github.com/troupe/troupe/actors/session"
)

// Firing marks work that a schedule asks for, and no person.
type Firing struct {
	// Previous is the prompt that the schedule has sent before.
	Previous string
}

// Check says why a session cannot take the firing now, with [session.ErrBusy], or returns
// nil. A prompt would decide what only a person may: it ends a hold, and commits a revert.
func (f *Firing) Check(s *State) error {
	if f == nil {
		return nil
	}
	previous := s.Item(f.Previous)
	switch {
	case s.Hold != nil:
		return fmt.Errorf("%w: it is %s, and waits for a person", session.ErrBusy, s.Hold.State)
	case s.Staged != nil || s.Reverting != nil:
		return fmt.Errorf("%w: it has a staged revert, which a prompt would commit", session.ErrBusy)
	case previous != nil && !previous.Parked:
		return fmt.Errorf("%w: the previous firing still waits in its inbox", session.ErrBusy)
	}
	return nil
}
