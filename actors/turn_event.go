package actors

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/turn"
	"github.com/troupe/troupe/actors/session"
)

// Event is something that happened in a [Turn]. Its Kind says which fields are set.
type Event struct {
	Kind EventKind
	// Session is the turn's own, or that of one of its subagents.
	Session string
	// Message names the step: one reply of the model, with its calls.
	Message string

	// Text is the next piece of text or reasoning, or the output of a call.
	Text string
	// Part numbers a step's texts from 0. Its stretches of reasoning are numbered separately.
	Part int
	// Cut says that the output limit has cut off a step which makes no call.
	Cut bool

	// Call is the id of a tool call, which is unique within its step.
	Call, Tool string
	// Input holds a call's arguments. Metadata is the part of its result that is meant
	// for programs, not for the model.
	Input, Metadata json.RawMessage

	Request session.Request

	// Attempt is the number of the next model call, and At is when it starts.
	Attempt int
	At      time.Time
	Err     error
}

// EventKind tells the kinds of [Event] apart. Later releases may add some.
type EventKind string

const (
	// EventText has the next piece of the model's Text, in the step's text number Part.
	EventText EventKind = "text"
	// EventReasoning is the same for its reasoning.
	EventReasoning EventKind = "reasoning"
	// EventStreamed says that the step has all its text and reasoning. If it was Cut, the
	// next step's text goes on with it, with nothing in between.
	EventStreamed EventKind = "streamed"
	// EventRetry takes back the step's text and reasoning. The model call has failed
	// with Err, and the next Attempt starts at the time At.
	EventRetry EventKind = "retry"
	// EventDiscarded takes them back too, because the step is repeated after Err.
	EventDiscarded EventKind = "discarded"
	// EventCall has a Call of a Tool, with its Input.
	EventCall EventKind = "call"
	// EventResult has the same, with the call's Text and Metadata, and Err if it failed.
	EventResult EventKind = "result"
	// EventAsked has a Request: an approval or a question, which waits for [Host.Answer].
	EventAsked EventKind = "asked"
	// EventSettled says that the Request was answered or withdrawn, by anyone.
	EventSettled EventKind = "settled"
	// EventCompacted says that the context was summarised, unless it has an Err.
	EventCompacted EventKind = "compacted"
	// EventNote has a Text from the host for the person, such as that an attachment was left out.
	EventNote EventKind = "note"
)

// eventOf returns an event with no Kind for an update that callers do not see.
func eventOf(u turn.Update) Event {
	var e Event
	switch d := u.Data.(type) {
	case session.Delta:
		e = Event{Kind: EventText, Message: d.Message, Part: d.Ordinal, Text: d.Text}
		if d.Kind == session.ReasoningPart {
			e.Kind = EventReasoning
		}
	case session.StepStreamed:
		e = Event{Kind: EventStreamed, Message: d.Message, Cut: u.Cut}
	case session.RetryScheduled:
		e = Event{Kind: EventRetry, Message: d.Message, Attempt: d.Attempt, At: d.At.Time(), Err: &d.Failure}
	case session.StepEnded:
		if d.Discarded {
			e = Event{Kind: EventDiscarded, Message: d.Message, Err: errorOf(d.Failure)}
		}
	case session.ToolCalled:
		e = callEvent(EventCall, d.Message, d.Call)
	case session.ToolSettled:
		e = callEvent(EventResult, d.Message, u.Call)
		e.Call = d.Call
		e.Text = strings.Join(d.Result.Output, "\n")
		e.Metadata = d.Result.Metadata
		e.Err = errorOf(d.Result.Failure)
	case session.Noted:
		if !d.Cause.ForModel() {
			e = Event{Kind: EventNote, Message: d.Message, Text: d.Description}
		}
	case session.CompactionEnded:
		if !d.Discarded {
			e = Event{Kind: EventCompacted, Message: d.Message, Err: errorOf(d.Failure)}
		}
	}
	if r := u.Asked; r != nil {
		e = Event{Kind: EventAsked, Message: r.Message, Call: r.Call, Request: *r}
	}
	if r := u.Settled; r != nil {
		e = Event{Kind: EventSettled, Message: r.Message, Call: r.Call, Request: *r}
	}
	e.Session = u.Session
	return e
}

func callEvent(kind EventKind, message string, call session.Call) Event {
	input, _ := call.Input() // Arguments that are not JSON fail the call, and its result says so.
	return Event{Kind: kind, Message: message, Call: call.ID, Tool: call.Tool, Input: input}
}

// errorOf keeps a nil failure from becoming an error that is not nil.
func errorOf(f *session.Failure) error {
	if f == nil {
		return nil
	}
	return f
}
