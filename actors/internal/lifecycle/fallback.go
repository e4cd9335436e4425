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
		next.For = old.For
		next.Used = old.Used + 1
	}
	x.Fallback = next
	x.Trial = nil
}

// fallback returns the fallback that is in force, or nil. A switch of model ends it.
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

// Tries counts the current model's attempts at t's step, including t. The count starts
// again after a fallback, and leaves out trials.
func (s *State) Tries(t Ticket) int {
	tries := t.Attempt
	if f := s.Exec.Fallback; f != nil && f.Message == t.Message {
		tries -= f.Attempt
	}
	if trial := s.Exec.Trial; trial != nil {
		tries -= trial.Number
	}
	return tries
}

// nextFallback returns the model that takes over a step whose retries are used up, if any.
func (d *decision) nextFallback(c StreamFailed) (session.ModelRef, bool) {
	used := 0
	if f := d.fallback(); f != nil {
		used = f.Used
	}
	outOfRetries := c.Retryable && d.Tries(c.Ticket) >= d.env.MaxAttempts
	switched := d.Step().Model != d.model() // The session's model was changed during the attempt.
	if !outOfRetries || switched || used >= len(d.env.Route.Fallbacks) {
		return session.ModelRef{}, false
	}
	return d.env.Route.Fallbacks[used], true
}

// fallBackTo retries a failed step at once, with another model.
func (d *decision) fallBackTo(model session.ModelRef, c StreamFailed) {
	d.retractParts()
	d.emit(session.FellBack{Message: c.Message, Attempt: c.Attempt, From: d.Step().Model, To: model})
	d.emit(session.RetryScheduled{Message: c.Message, Attempt: c.Attempt + 1, At: d.env.Now, Failure: c.Failure})
}
