package client

import (
	"encoding/json"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Event is something that happened in a turn. Its Kind says which fields are set.
type Event struct {
	Kind EventKind
	// Session is the turn's own, or that of one of its subagents.
	Session string
	// Message names the step: one reply of the model, with its calls.
	Message string

	// Text is the next piece of text or reasoning, or the output of a call.
	Text string
	// Offset counts the bytes of a running command's output that come before Text.
	Offset int64
	// Part numbers a step's texts from 0. Its stretches of reasoning are numbered separately.
	Part int
	// Cut says that the output limit has cut off a step which makes no call.
	Cut bool

	// Call is the id of a tool call, which is unique within its step.
	Call, Tool string
	// Input holds a call's arguments. Metadata is the part of its result that is meant
	// for clients, not for the model.
	Input, Metadata json.RawMessage

	Request session.Request

	// Attempt is the number of the next attempt. At is when it starts, if that is known.
	Attempt int
	At      time.Time
	Err     error
}

// EventKind tells the kinds of event apart. Later releases may add some.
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
	// EventOutput has the same, with the next Text that a running command has printed. Its Offset
	// shows if some is missing. A quick command has none, and the result has the output again.
	EventOutput EventKind = "output"
	// EventResult has the same, with the call's Text and Metadata, and Err if it failed.
	EventResult EventKind = "result"

	// EventAsked has a Request, which waits for [Client.Answer].
	EventAsked EventKind = "asked"
	// EventSettled says that the Request was answered or withdrawn, by anyone.
	EventSettled EventKind = "settled"

	// EventCompacted says that the context was summarised, unless it has an Err.
	EventCompacted EventKind = "compacted"
	// EventNote has a Text from the host for the person, such as that an attachment was left out.
	EventNote EventKind = "note"

	// EventReconnecting says that the connection has failed with Err, and that Attempt follows.
	EventReconnecting EventKind = "reconnecting"
	// EventSkipped says in Err what was wrong with something that the server sent.
	EventSkipped EventKind = "skipped"
)
