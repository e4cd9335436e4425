package supervise

import "github.com/troupe/troupe/actors/internal/lifecycle"

// seat says whether the session's user has room for it to run.
func (c *coordinator) seat() lifecycle.Seat {
	return c.host.Seats.Of(&c.state().Info)
}

// followSeat makes the session's ticket agree with its state. A node that will start no step
// keeps none.
func (c *coordinator) followSeat() {
	state := c.state()
	c.needsSeats = c.needsSeats || state.Info.User != "" // An erasure empties the state.
	if !c.needsSeats {
		return
	}
	claim, needed := state.SeatClaim()
	if needed && !c.passive() && !c.host.Leaving() {
		c.host.Seats.Claim(&state.Info, claim)
	} else {
		c.host.Seats.Free(c.owner.Session)
	}
}

// awaitsSeat reports whether the session has yet to hear if there is a seat for it. It stays in
// memory for that moment, since its next activation would take its open turn for a crash.
func (c *coordinator) awaitsSeat() bool {
	state := c.state()
	_, needed := state.SeatClaim()
	return needed && state.Queued() == nil && !c.passive() && !c.host.Leaving() && c.seat().Lacking
}

// leaveSeat follows the session out of memory.
func (c *coordinator) leaveSeat() {
	switch {
	case !c.needsSeats:
	case c.driver != nil && c.state().Queued() != nil:
		c.host.Seats.Keep(c.owner.Session)
	default:
		c.host.Seats.Free(c.owner.Session)
	}
}
