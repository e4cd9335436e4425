package driver_test

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// hasSeats reports whether a history's user has a limit on running sessions.
func hasSeats(seed uint64) bool { return seed%5 == 2 }

var seatMoves = []move{
	{"the seat is lost", 3, 1, func(s *sim) { s.env.Seat = lifecycle.Seat{Lacking: true} }},
	{"all seats are taken", 3, 1, func(s *sim) { s.answerSeat(lifecycle.Seat{Lacking: true, Limit: 1}) }},
	{"a seat is free", 5, 1, (*sim).giveSeat},
}

func (s *sim) giveSeat() { s.answerSeat(lifecycle.Seat{}) }

func (s *sim) answerSeat(seat lifecycle.Seat) {
	s.env.Seat = seat
	s.wake()
}

func (s *sim) seatUndecided() bool { return s.env.Seat == lifecycle.Seat{Lacking: true} }

func (s *sim) enterSeat(e session.Event) bool {
	l := &s.ledger
	switch e.Data.(type) {
	case session.Queued:
		between := l.execution != "" && (l.open == nil || l.retryAt() != 0)
		s.must(between && !l.queued && !l.paused, ruleSeat, "the wait is not between two attempts")
		l.queued = true
	case session.Seated:
		s.must(l.queued, ruleSeat, "the session is not queued")
		l.queued = false
	case session.ExecutionEnded:
		l.queued = false
		return false
	default:
		return false
	}
	return true
}

// checkSeated holds for a decision that starts a step.
func (s *sim) checkSeated() {
	s.must(!s.ledger.queued && !s.env.Seat.Lacking, ruleSeat, "the session has no seat")
}

// checkSeatClaim holds for a session that is in memory, with nothing left to write.
func (s *sim) checkSeatClaim() {
	l := &s.ledger
	s.must((s.note.Queued != nil) == l.queued, ruleStatus, "the index is wrong about the queue")
	_, claims := s.state.SeatClaim()
	s.must(claims || !l.queued && !s.running((*runner).works), ruleSeat, "the session claims no seat")
	s.must(!claims || l.queued || l.retryAt() != 0 || l.phase() != session.Waiting, ruleSeat, "a wait for others holds a seat")
	// If its only prompt is dropped, a queued turn needs no seat any more, and ends with its last bill.
	ending := l.deleting || s.running(ofKind(billing))
	s.must(!l.queued || s.env.Seat.Lacking || l.reverting || ending, ruleSeat, "the seat is free, and nothing will notice")
}
