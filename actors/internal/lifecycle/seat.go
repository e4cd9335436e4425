package lifecycle

import "github.com/troupe/troupe/actors/session"

// A user may have a limited number of seats, and a session needs one to start a step. It gives
// that up while it waits for a person, a budget or its subagents, so no such wait holds other
// work back, and a tree of sessions gets by with one. Who has a seat is not journaled.

// Seat says whether a session may start a step. In the zero value it may.
type Seat struct {
	Lacking bool
	// Limit is the number of the user's seats if all are taken. While it is 0 that is not known,
	// and the caller owes a [Wake] for when it is.
	Limit int
}

// SeatClaim is a session's position in the line for its user's seats.
type SeatClaim struct {
	// Since is when its execution began.
	Since  session.Millis `json:"since"`
	Midway bool           `json:"midway,omitempty"`
}

// Queued returns why the session waits for a seat, or nil.
func (s *State) Queued() *session.Queued {
	if s.Exec == nil {
		return nil
	}
	return s.Exec.Queued
}

// SeatClaim returns the session's claim on a seat, if it needs one. It keeps its seat until a
// retry, or a provider's outage would let all that are queued begin.
func (s *State) SeatClaim() (claim SeatClaim, needed bool) {
	if s.Exec == nil {
		return SeatClaim{}, false
	}
	claim = SeatClaim{Since: s.Info.Busy, Midway: s.Exec.Steps > 0 || s.Info.Parent != ""}
	return claim, s.Queued() != nil || s.retryAt() != 0 || !s.blocked()
}

// lacksSeat reports whether only a seat is missing for the next step or retry.
func (d *decision) lacksSeat() bool {
	return d.env.Seat.Lacking && d.Paused() == nil && (d.stepDue() || d.Queued() != nil)
}

// queue journals the wait for a seat, once it is known that there is one.
func (d *decision) queue() {
	if d.env.Seat.Limit > 0 && d.Queued() == nil {
		claim, _ := d.SeatClaim()
		d.emit(session.Queued{Limit: d.env.Seat.Limit, Midway: claim.Midway})
	}
}

func (s *State) applySeat(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.Queued:
		s.Exec.Queued = &d
	case session.Seated:
		s.Exec.Queued = nil
	default:
		return false
	}
	return true
}
