package client

import (
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

var (
	errDropped = fmt.Errorf("%w: its prompt was discarded", ErrInterrupted)
	errParked  = fmt.Errorf("%w before its prompt was delivered", ErrInterrupted)
	// errNoCause is used for a failure that the server does not explain.
	errNoCause = &session.Failure{Type: session.FailureUnknown, Message: "the server did not say why"}
)

// progress is what a turn has seen. Applying an event a second time changes nothing,
// so a catch-up may overlap the live stream.
type progress struct {
	// troupe is false if the server is OpenCode.
	troupe bool
	// prompt is the prompt's id. OpenCode chooses the id of a command itself: until it
	// is known, the prompt is the first user message after previousMessage.
	prompt          string
	previousMessage string
	// admitOnly is true if the prompt does not wake the session.
	admitOnly bool

	delivered   bool
	deliveredAt session.Millis
	// staleBefore is set when OpenCode's history, and not the stream, showed the
	// delivery. Live events from before it may then still arrive, and are ignored.
	staleBefore session.Millis
	// earlierFailure is that of an execution which failed while the prompt was pending.
	earlierFailure error
	// ignoredItems holds the inbox items whose delivery does not end the turn: those
	// already delivered, and those that no user typed, such as a subagent's result.
	ignoredItems map[string]bool

	// sessions holds the turn's session and its subagents at any depth.
	sessions map[string]*sessionProgress
	// requests holds the requests that were yielded. A settled one is nil.
	requests map[string]*session.Request
}

func newProgress(id string) progress {
	p := progress{
		ignoredItems: map[string]bool{},
		sessions:     map[string]*sessionProgress{},
		requests:     map[string]*session.Request{},
	}
	p.track(id)
	return p
}

// track makes a session part of the turn.
func (p *progress) track(id string) {
	if id != "" && p.sessions[id] == nil {
		p.sessions[id] = &sessionProgress{id: id, steps: map[string]*step{}, compacted: map[string]bool{}}
	}
}

// apply turns a server's event into the turn's events, unless it was applied before.
func (t *Turn) apply(e serverEvent) {
	if d, ok := e.data.(protocol.CreatedData); ok && t.sessions[d.ParentID] != nil {
		t.track(e.session)
	}
	s := t.sessions[e.session]
	if s == nil || t.ended() {
		return
	}
	if t.troupe && e.next > 0 {
		if e.next <= s.next {
			return
		}
		s.next = e.next
	}
	if e.isLiveBefore(t.staleBefore) {
		return
	}
	own := e.session == t.session
	switch d := e.data.(type) {
	case malformed:
		t.emit(Event{Kind: EventSkipped, Session: e.session, Err: d.error})
	case protocol.Permission:
		t.ask(fromPermission(d))
	case protocol.FormCreatedData:
		t.ask(fromForm(d.Form))
	case protocol.ToolProgressData:
		t.track(subagentOf(d.Metadata)) // A subagent from an earlier turn has no event for its creation.
		if t.delivered && s.steps[e.message] != nil {
			s.apply(e, t.emit)
		}
	case protocol.InboxData:
		if own {
			t.applyInbox(e, d)
		}
	case protocol.ExecutionData:
		if own {
			t.applyExecutionEnd(e, d)
		}
		if t.awaitingSubagents {
			t.requestCheck()
		}
	case protocol.SessionRef:
		if own {
			t.end(ErrDeleted)
		}
	default:
		if t.delivered {
			s.apply(e, t.emit)
		}
	}
}

// applyInbox notes the delivery of the turn's prompt, and ends the turn when the
// session moves on to another.
func (t *Turn) applyInbox(e serverEvent, d protocol.InboxData) {
	if d.Item != nil && d.Item.Type == string(session.SyntheticMessage) {
		t.applySynthetic(d.InboxID, d.Item.Payload)
		t.ignoredItems[d.InboxID] = true
	}
	ours := d.InboxID == t.prompt
	switch {
	case t.span != onePrompt: // No prompt is the turn's own, and none ends it.
	case e.kind == protocol.EventEnqueued:
		if t.prompt == "" && d.Item != nil && d.Item.Type == string(session.UserMessage) {
			t.prompt = d.InboxID
		}
	case e.kind == protocol.EventItemCancelled:
		if ours {
			t.end(errDropped)
		}
	case ours && !t.delivered:
		t.delivered = true
		t.deliveredAt = e.at
		if e.replayed && !t.troupe {
			t.staleBefore = e.at
		}
	case !ours && !t.ignoredItems[d.InboxID] && t.sessions[t.session].answered:
		t.succeed() // The execution goes on, but with someone else's prompt.
	default:
		t.ignoredItems[d.InboxID] = true
	}
}

// applySynthetic handles a synthetic input that is new, if it is a note from the host.
func (t *Turn) applySynthetic(id string, p protocol.Payload) {
	cause := session.CauseOf(p.Metadata)
	switch {
	case cause == "" || !t.delivered || t.ignoredItems[id]:
	case cause.ForModel():
		t.sessions[t.session].answered = false // The reply was cut off or empty.
	default:
		t.emit(Event{Kind: EventNote, Session: t.session, Message: id, Text: p.Description})
	}
}

// applyExecutionEnd handles the end of an execution of the turn's own session.
func (t *Turn) applyExecutionEnd(e serverEvent, d protocol.ExecutionData) {
	if t.span == allExecutions {
		return
	}
	if !t.delivered {
		// That was an earlier execution. Only the server knows whether another will take the prompt.
		if e.replayed {
			return
		}
		t.fallBehind()
		if e.kind == protocol.EventExecutionFailed {
			t.earlierFailure = t.executionFailure(d)
		}
		return
	}
	switch e.kind {
	case protocol.EventExecutionInterrupted:
		t.end(ErrInterrupted)
	case protocol.EventExecutionFailed:
		t.end(t.executionFailure(d))
	default:
		t.succeed()
	}
}

// executionFailure returns why an execution failed. If the event does not say, its last step may.
func (t *Turn) executionFailure(d protocol.ExecutionData) error {
	stepErr := t.sessions[t.session].failedStep.Err
	if d.Error == nil && stepErr != nil {
		return stepErr
	}
	return failureOrUnknown(d.Error)
}

// succeed ends the turn well, unless it has to wait for subagents first.
func (t *Turn) succeed() {
	if !t.waitForSubagents {
		t.end(errSuccess)
		return
	}
	t.awaitingSubagents = true
}

// ask yields a request, unless it was yielded or settled before.
func (t *Turn) ask(r session.Request) {
	if _, known := t.requests[r.ID]; !known {
		t.requests[r.ID] = &r
		t.emit(Event{Kind: EventAsked, Session: r.Session, Message: r.Message, Call: r.Call, Request: r})
	}
}

// settle notes that a request was answered or withdrawn.
func (t *Turn) settle(id string) {
	r := t.requests[id]
	if r != nil {
		t.emit(Event{Kind: EventSettled, Session: r.Session, Message: r.Message, Call: r.Call, Request: *r})
	}
	// A catch-up in progress may still list the request as open, so remember that it is not.
	if r != nil || t.holding() {
		t.requests[id] = nil
	}
}
