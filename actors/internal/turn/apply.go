package turn

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// apply takes a session's next journaled event.
func (f *Follower) apply(c *cursor, data session.Data) {
	switch d := data.(type) {
	case session.StepStarted:
		clear(c.sent)
		clear(c.calls)
	case session.PartEnded:
		f.queueText(c, d.PartRef, d.Text)
	case session.ToolCalled:
		c.calls[d.Call.ID] = d.Call
		f.queueEvent(c, Update{Data: d})
	case session.ToolSettled:
		f.queueEvent(c, Update{Data: d, Call: c.calls[d.Call]})
	case session.StepStreamed:
		f.queueEvent(c, Update{Data: d, Cut: d.Finish == session.FinishLength && len(c.calls) == 0})
	case session.RetryScheduled, session.StepEnded, session.CompactionEnded, session.Noted:
		f.queueEvent(c, Update{Data: d})
	case session.Answered:
		f.settle(c, func(r session.Request) bool { return r.ID == d.Request })
	case session.Paused, session.Held, session.CancelRequested:
		c.reported = false
	case session.Delegated:
		f.followChild(c, d)
	case session.ExecutionEnded:
		f.settleAll(c)
		c.finished = c != f.root && !f.spec.WaitForSubagents
	}
	if c == f.root {
		f.applyToTurn(data)
	}
}

// applyToTurn notes the delivery of the prompt and the end of the turn.
func (f *Follower) applyToTurn(data session.Data) {
	switch d := data.(type) {
	case session.Dropped:
		if d.Item == f.spec.Prompt {
			f.end(errDropped)
		}
	case session.Delivered:
		if d.Item == f.spec.Prompt {
			f.delivered = true
		} else if f.answered && d.Kind != session.SyntheticItem {
			f.succeed() // The execution goes on, but with someone else's prompt.
		}
	case session.StepEnded:
		f.answered = f.delivered && len(f.root.calls) == 0 && d.Failure == nil && !d.Discarded
	case session.Noted:
		f.answered = f.answered && !d.Cause.ForModel()
	case session.DeleteRequested:
		f.deleting = true
	case session.CancelRequested:
		f.cancelled = f.succeeded
	case session.Cancelled:
		if f.cancelled { // The session may be idle, and then no execution ends.
			f.end(ErrInterrupted)
		}
	case session.ExecutionEnded:
		switch {
		case !f.delivered:
			f.earlierFailure = d.Failure
		case d.Outcome == session.Succeeded:
			f.succeed()
		case d.Outcome == session.Failed && d.Failure != nil:
			f.end(d.Failure)
		default:
			f.end(ErrInterrupted)
		}
	}
}

func (f *Follower) followChild(c *cursor, work session.Delegated) {
	if !f.delivered || c.finished {
		return
	}
	if work.Background && !f.spec.WaitForSubagents {
		return
	}
	if known := c.child(work.Child); known != nil && f.spec.WaitForSubagents {
		known.prompt = work.Prompt
		return
	}
	c.children = slices.DeleteFunc(c.children, func(child *cursor) bool { return child.session == work.Child })
	c.children = append(c.children, newCursor(work.Child, work.Prompt))
}

// queueEvent queues an update, unless it belongs to the work before or after the turn.
func (f *Follower) queueEvent(c *cursor, u Update) {
	if f.delivered && !c.finished {
		u.Session = c.session
		f.queue = append(f.queue, u)
	}
}

// queueText queues what is new in the text so far of a part.
func (f *Follower) queueText(c *cursor, part session.PartRef, text string) {
	sent := c.sent[part]
	if len(text) > sent {
		c.sent[part] = len(text)
		f.queueEvent(c, Update{Data: session.Delta{PartRef: part, Text: text[sent:], Offset: sent}})
	}
}

// updateRequests takes a session's open approvals and questions. Those of an earlier turn
// are queued too, because the prompt is not delivered until they are answered.
func (f *Follower) updateRequests(c *cursor, open []session.Request) {
	f.settle(c, func(r session.Request) bool { return !hasRequest(open, r.ID) })
	for _, r := range open {
		if !c.finished && !hasRequest(c.open, r.ID) {
			c.open = append(c.open, r)
			f.queue = append(f.queue, Update{Session: c.session, Asked: &r})
		}
	}
}

func hasRequest(requests []session.Request, id string) bool {
	return slices.ContainsFunc(requests, func(r session.Request) bool { return r.ID == id })
}

// settle queues the end of each open request that is over.
func (f *Follower) settle(c *cursor, over func(session.Request) bool) {
	for _, r := range c.open {
		if over(r) {
			f.queue = append(f.queue, Update{Session: c.session, Settled: &r})
		}
	}
	c.open = slices.DeleteFunc(c.open, over)
}

func (f *Follower) settleAll(c *cursor) {
	f.settle(c, func(session.Request) bool { return true })
}

func (f *Follower) succeed() {
	f.succeeded = true
	if !f.spec.WaitForSubagents {
		f.end(nil)
	}
}

// endIdle ends a turn that has no more subagents to wait for.
func (f *Follower) endIdle() {
	if f.cancelled { // The host was lost before the cancel could finish.
		f.end(ErrInterrupted)
		return
	}
	f.end(nil)
}

// endParked ends a turn whose prompt waits for a resume.
func (f *Follower) endParked() {
	if f.earlierFailure != nil {
		f.end(f.earlierFailure)
		return
	}
	f.end(errParked)
}

// end sets the turn's outcome, unless it has one.
func (f *Follower) end(outcome error) {
	if f.ended {
		return
	}
	f.ended = true
	f.outcome = outcome
	if f.deleting && errors.Is(outcome, ErrInterrupted) {
		f.outcome = ErrDeleted // A deletion begins with a cancel.
	}
}
