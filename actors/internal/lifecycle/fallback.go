package lifecycle

import "github.com/troupe/troupe/actors/session"

// Fallback is the model that has taken an execution over.
type Fallback struct {
	session.FellBack
	// For is the model that the session is set to, and Used counts its fallbacks so far.
	For  session.ModelRef
	Used int
}

func (x *Execution) fallBack(d session.FellBack) {
	next := &Fallback{FellBack: d, For: d.From, Used: 1}
	if old := x.Fallback; old != nil && old.To == d.From {
		next.For, next.Used = old.For, old.Used+1
	}
	x.Fallback = next
}

// fallback returns the one in force. A switch of model ends it.
func (d *decision) fallback() *Fallback {
	if f := d.Exec.Fallback; f != nil && f.For == d.env.Route.Model {
		return f
	}
	return nil
}

// model returns the model of the next attempt.
func (d *decision) model() session.ModelRef {
	if f := d.fallback(); f != nil {
		return f.To
	}
	return d.env.Route.Model
}

// Tries counts the attempts, up to t, that the latest model has had at t's step.
func (s *State) Tries(t Ticket) int {
	if f := s.Exec.Fallback; f != nil && f.Message == t.Message {
		return t.Attempt - f.Attempt
	}
	return t.Attempt
}

// fallsBack gives a step whose retries are spent to the next model, if there is one.
func (d *decision) fallsBack(c StreamFailed) bool {
	used := 0
	if f := d.fallback(); f != nil {
		used = f.Used
	}
	if !c.Passing || d.Tries(c.Ticket) < d.env.MaxAttempts || used >= len(d.env.Route.Fallbacks) || d.Step().Model != d.model() {
		return false
	}
	d.blankParts()
	d.emit(session.FellBack{Message: c.Message, Attempt: c.Attempt, From: d.Step().Model, To: d.env.Route.Fallbacks[used]})
	d.emit(session.RetryScheduled{Message: c.Message, Attempt: c.Attempt + 1, At: d.env.Now, Failure: c.Failure})
	return true
}
