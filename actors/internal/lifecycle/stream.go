package lifecycle

import (
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Streaming reports that parts have begun or ended. It lists all of them.
type Streaming struct {
	Ticket
	Parts []Part
}

func (c Streaming) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.recordParts(c.Parts, false)
	return nil
}

// StreamEnded reports a model's whole reply.
type StreamEnded struct {
	Ticket
	Parts     []Part
	Calls     []Call
	Finish    session.Finish
	RawFinish string
	Usage     session.Usage
}

func (c StreamEnded) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.recordParts(c.Parts, true)
	for _, call := range c.Calls {
		d.emit(session.ToolCalled{Message: c.Message, Call: call.Call, Repeatable: call.Repeatable})
	}
	d.emit(session.StepStreamed{Message: c.Message, Finish: c.Finish, RawFinish: c.RawFinish, Usage: c.Usage})
	return nil
}

// StreamFailed reports an attempt that gave no reply.
type StreamFailed struct {
	Ticket
	Parts   []Part
	Failure session.Failure
	// Passing means that another attempt may succeed.
	Passing bool
	// Verdict, if set, takes the place of the policy on retries.
	Verdict *Verdict
	// Usage is that of a reply which did arrive, and was of no use.
	Usage session.Usage
}

func (c StreamFailed) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.waste(c.Usage)
	if d.retries(c) {
		d.blankParts()
		at := d.env.Now + session.Millis(d.pause(c).Milliseconds())
		d.emit(session.RetryScheduled{Message: c.Message, Attempt: c.Attempt + 1, At: at, Failure: c.Failure})
		return nil
	}
	if d.fallsBack(c) {
		return nil
	}
	if c.Failure.Type == session.FailureOverflow && d.autoCompacts() && !d.Step().Compaction && d.Exec.Overflows < maxOverflows {
		// The step is repeated after a compaction.
		d.blankParts()
		d.endStep(&c.Failure, true)
		return nil
	}
	d.recordParts(c.Parts, true)
	d.endStep(&c.Failure, false)
	d.endExecution(session.Failed, &c.Failure)
	return nil
}

// retryDelay doubles with each attempt, or follows the provider if that asks
// for more. Up to a quarter is added, so that sessions do not retry in step.
func (d *decision) retryDelay(attempt int, retryAfterMs int64) time.Duration {
	floor, ceiling := d.env.MinRetryDelay, d.env.MaxRetryDelay
	asked := time.Duration(min(max(retryAfterMs, 0), ceiling.Milliseconds())) * time.Millisecond
	delay := floor
	for n := 1; n < attempt && delay < ceiling; n++ {
		delay *= 2
	}
	if retryAfterMs <= ceiling.Milliseconds() {
		floor = max(floor, asked) // A wish that can be met is met in full.
	}
	delay = max(floor, min(max(delay, asked), ceiling*4/5))
	jitter := delay / 4 * time.Duration(d.newUUID()[0]) / 256
	return max(floor, min(delay+jitter, ceiling))
}

// recordParts journals the beginnings and ends that are news.
func (d *decision) recordParts(parts []Part, endAll bool) {
	for _, p := range parts {
		if d.Step().part(p.PartRef) == nil {
			d.emit(session.PartStarted{PartRef: p.PartRef})
		}
		if (p.Ended || endAll) && !d.Step().part(p.PartRef).Ended {
			d.emit(session.PartEnded{PartRef: p.PartRef, Text: p.Text, Native: p.Native})
		}
	}
}

// blankParts ends the open parts with no text. A client that has shown their
// deltas takes them back, so that the next attempt does not double them.
func (d *decision) blankParts() {
	for _, p := range d.Step().Parts {
		if !p.Ended {
			d.emit(session.PartEnded{PartRef: p.PartRef})
		}
	}
}
