package client

import (
	"cmp"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

var (
	errDropped = fmt.Errorf("%w: its prompt was discarded", ErrInterrupted)
	errParked  = fmt.Errorf("%w before its prompt was delivered", ErrInterrupted)
	// errUnexplained stands in where the server gives no cause.
	errUnexplained = &session.Failure{Type: session.FailureUnknown, Message: "the server did not say why"}
)

// progress is what a turn has seen. Applying a fact a second time changes nothing,
// so what is read after a gap may overlap what is heard.
type progress struct {
	troupe bool
	// prompt is empty until OpenCode has named that of a command. It then comes
	// after the message predecessor.
	prompt, predecessor string
	admitOnly           bool

	delivered bool
	// since is when the prompt was delivered. floor is the same if a history has
	// told of that, since live events from before may then still be on their way.
	since, floor session.Millis
	// obstacle is how an execution ended while the prompt was pending.
	obstacle error
	// passed holds the inbox items whose delivery does not end the turn: those that
	// are delivered already, and those that no user typed, such as a subagent's result.
	passed map[string]bool

	// family holds the turn's session and its subagents at any depth.
	family map[string]*member
	// requests holds those that were shown, and nil for those that are settled.
	requests map[string]*session.Request
}

func newProgress(id string) progress {
	p := progress{passed: map[string]bool{}, family: map[string]*member{}, requests: map[string]*session.Request{}}
	p.adopt(id)
	return p
}

func (p *progress) adopt(id string) {
	if id != "" && p.family[id] == nil {
		p.family[id] = &member{id: id, steps: map[string]*step{}, compacted: map[string]bool{}}
	}
}

func (t *Turn) apply(f fact) {
	if d, ok := f.data.(protocol.CreatedData); ok && t.family[d.ParentID] != nil {
		t.adopt(f.session)
	}
	m := t.family[f.session]
	if m == nil || t.over() {
		return
	}
	if t.troupe && f.next > 0 {
		if f.next <= m.next {
			return
		}
		m.next = f.next
	}
	if !f.replayed && 0 < f.at && f.at < t.floor {
		return
	}
	switch d := f.data.(type) {
	case flaw:
		t.emit(Event{Kind: EventSkipped, Session: f.session, Err: d.error})
	case protocol.Permission:
		t.ask(fromPermission(d))
	case protocol.FormCreatedData:
		t.ask(fromForm(d.Form))
	case protocol.ToolProgressData: // A subagent that goes on from an earlier turn is not created again.
		t.adopt(subagentOf(d.Metadata))
	case protocol.InboxData:
		if f.session == t.session {
			t.inbox(f, d)
		}
	case protocol.ExecutionData:
		if f.session == t.session {
			t.rest(f, d)
		}
	case protocol.SessionRef:
		if f.session == t.session {
			t.end(ErrDeleted)
		}
	default:
		if t.delivered {
			m.apply(f, t.emit)
		}
	}
}

// inbox follows the prompt to its delivery, and sees another take its place.
func (t *Turn) inbox(f fact, d protocol.InboxData) {
	if d.Item != nil && d.Item.Type == string(session.SyntheticMessage) {
		t.passed[d.InboxID] = true
	}
	switch ours := d.InboxID == t.prompt; {
	case f.kind == protocol.EventEnqueued:
		if t.prompt == "" && d.Item != nil && d.Item.Type == string(session.UserMessage) {
			t.prompt = d.InboxID
		}
	case f.kind == protocol.EventItemCancelled:
		if ours {
			t.end(errDropped)
		}
	case ours && !t.delivered:
		t.delivered, t.since = true, f.at
		if f.replayed && !t.troupe {
			t.floor = f.at
		}
	case !ours && !t.passed[d.InboxID] && t.family[t.session].answered:
		t.end(errSuccess) // The execution goes on, but with another's prompt.
	default:
		t.passed[d.InboxID] = true
	}
}

// rest ends the turn with its execution.
func (t *Turn) rest(f fact, d protocol.ExecutionData) {
	outcome := errSuccess
	switch f.kind {
	case protocol.EventExecutionInterrupted:
		outcome = ErrInterrupted
	case protocol.EventExecutionFailed:
		outcome = cmp.Or[error](failure(d.Error), t.family[t.session].setback.Err, errUnexplained)
	}
	switch {
	case t.delivered:
		t.end(outcome)
	case !f.replayed: // Only the server knows whether the prompt still has an execution coming.
		if t.fallBehind(); f.kind == protocol.EventExecutionFailed {
			t.obstacle = outcome
		}
	}
}

func (t *Turn) ask(r session.Request) {
	if _, known := t.requests[r.ID]; !known {
		t.requests[r.ID] = &r
		t.emit(Event{Kind: EventAsked, Session: r.Session, Message: r.Message, Call: r.Call, Request: r})
	}
}

func (t *Turn) settle(id string) {
	r := t.requests[id]
	if r != nil {
		t.emit(Event{Kind: EventSettled, Session: r.Session, Message: r.Message, Call: r.Call, Request: *r})
	}
	if r != nil || t.holding() { // It may be in a list that is being read.
		t.requests[id] = nil
	}
}
