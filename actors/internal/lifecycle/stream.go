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
	// Silent says that the parts have no text but white space.
	Silent bool
	// ToolsLeftOut, if set, tells people which tools the model was not given.
	ToolsLeftOut string
	// Snapshot is a managed workspace as it is at the end of a turn.
	Snapshot *session.Snapshot
	Notice   *Notice
}

func (c StreamEnded) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.recordParts(c.Parts, true)
	for _, call := range c.Calls {
		d.emit(session.ToolCalled{Message: c.Message, Call: call.Call, Repeatable: call.Repeatable})
	}
	d.withholdRefused()
	if c.ToolsLeftOut != "" {
		d.note(session.CauseTools, c.ToolsLeftOut, c.ToolsLeftOut)
	}
	d.tell(c.Notice)
	d.recordSnapshot(c.Snapshot)
	d.emit(session.StepStreamed{Message: c.Message, Finish: c.Finish, RawFinish: c.RawFinish, Usage: c.Usage, Silent: c.Silent})
	d.settleCutCall()
	return nil
}

// StreamFailed reports an attempt that gave no reply.
type StreamFailed struct {
	Ticket
	Parts   []Part
	Failure session.Failure
	// Retryable means that the failure is temporary, so another attempt may succeed.
	Retryable bool
	// Verdict, if set, is the plugins' decision on a retry. It overrides the policy.
	Verdict *Verdict
	// Usage is set if a reply arrived and was paid for, but could not be used.
	Usage session.Usage
	// Refusal is set if attachments may be the cause.
	Refusal Refusal
	// NoBudget says that the call was not made, because of [ErrNoBudget].
	NoBudget bool
}

func (c StreamFailed) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.chargeUnused(c.Usage)
	if c.NoBudget {
		// A retry pauses as a new step does, and leaves no failed message behind.
		reached := session.Failure{Type: session.FailureBudget, Message: "A limit was reached before the model was called."}
		d.emit(session.RetryScheduled{Message: c.Message, Attempt: c.Attempt + 1, At: d.env.Now, Failure: reached})
		return nil
	}
	if trial := d.nextTrial(c); trial != nil {
		d.startTrial(trial, c)
		return nil
	}
	if d.shouldRetry(c) {
		d.retractParts()
		at := d.env.Now + session.Millis(d.retryDelay(c).Milliseconds())
		d.emit(session.RetryScheduled{Message: c.Message, Attempt: c.Attempt + 1, At: at, Failure: c.Failure})
		return nil
	}
	if next, ok := d.nextFallback(c); ok {
		d.fallBackTo(next, c)
		return nil
	}
	if c.Failure.Type == session.FailureOverflow && d.canCompactAndRetry() {
		// The step is repeated after a compaction.
		d.retractParts()
		d.endStep(&c.Failure, true)
		return nil
	}
	d.recordParts(c.Parts, true)
	d.endStep(&c.Failure, false)
	d.endExecution(session.Failed, &c.Failure)
	return nil
}

func (d *decision) canCompactAndRetry() bool {
	return d.autoCompacts() && !d.Step().Compaction && d.Exec.Overflows < maxOverflows
}

// AskedDelay returns how much is kept of a wait that a provider has asked for.
func (p *Policy) AskedDelay(ms int64) time.Duration {
	if ms > p.MaxAskedDelay.Milliseconds() {
		ms = min(ms, p.MaxRetryDelay.Milliseconds())
	}
	return time.Duration(max(ms, 0)) * time.Millisecond
}

// backoff doubles with each attempt, or follows the provider if that asks for more.
// Up to a quarter is added, so that sessions do not all retry at once.
func (d *decision) backoff(attempt int, retryAfterMs int64) time.Duration {
	floor := d.env.MinRetryDelay
	ceiling := d.env.MaxRetryDelay
	delay := floor
	for n := 1; n < attempt && delay < ceiling; n++ {
		delay *= 2
	}

	asked := d.env.AskedDelay(retryAfterMs)
	if asked > ceiling {
		ceiling += asked
	}
	delay = max(delay, asked)
	if retryAfterMs <= ceiling.Milliseconds() {
		floor = max(floor, asked) // The provider's delay is never cut short if it is within the ceiling.
	}
	delay = min(delay, ceiling*4/5) // This leaves room for the jitter.
	delay = max(delay, floor)

	// The decision must be repeatable, so the jitter comes from a derived id.
	jitter := delay / 4 * time.Duration(d.newUUID()[0]) / 256
	return max(floor, min(delay+jitter, ceiling))
}

// recordParts journals the starts and ends of parts that are not journaled yet. With
// endAll, it also ends those that are open.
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

// retractParts ends the open parts with no text. A client that has shown their
// deltas takes them back, so that the next attempt does not double them.
func (d *decision) retractParts() {
	for _, p := range d.Step().Parts {
		if !p.Ended {
			d.emit(session.PartEnded{PartRef: p.PartRef})
		}
	}
}
