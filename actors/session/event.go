package session

import "encoding/json"

// Event is something that happened to a session.
type Event struct {
	Session   string
	Directory string
	// Seq counts a session's journaled events from 0, without gaps. A [Delta]
	// is not journaled, and has the Seq of the event before it.
	Seq  uint64
	Time Millis
	// Data is one of this package's event types, by value. Later releases may
	// add types, so skip those that you do not know.
	Data Data
}

// Data is the content of an event.
type Data interface {
	// EventType is the name that the event is stored under.
	EventType() string
}

// Created is every session's first event.
type Created struct{ Setup }

// Changed replaces those of the session's properties that it sets.
type Changed struct {
	Title    *string         `json:"title,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Rules    *[]Rule         `json:"rules,omitempty"`
	Archived *bool           `json:"archived,omitempty"`
}

// DeleteRequested dooms the session. The deletion finishes even after a crash.
type DeleteRequested struct{}

// Deleted tells subscribers that the session is erased. Nothing follows it.
type Deleted struct{}

// Admitted puts an input in the inbox.
type Admitted struct {
	Item     string   `json:"item"`
	Input    Input    `json:"input"`
	Delivery Delivery `json:"delivery"`
	// Digest identifies the prompt as it was sent, to tell a retry from a conflict.
	Digest string `json:"digest"`
	// Wake is false for a prompt that was only to be admitted.
	Wake bool `json:"wake,omitempty"`
}

// ExecutionRequested gives a wake to an item that was admitted without one.
type ExecutionRequested struct {
	Item string `json:"item"`
}

// DeliveryChanged moves a pending item between steering and the queue.
type DeliveryChanged struct {
	Item     string   `json:"item"`
	Delivery Delivery `json:"delivery"`
	Wake     bool     `json:"wake,omitempty"`
}

// Dropped discards a pending item.
type Dropped struct {
	Item string `json:"item"`
}

// Delivered turns a pending item into a user message.
type Delivered struct {
	Item string `json:"item"`
	// Admitted is the sequence number of the event that holds the input.
	Admitted uint64 `json:"admitted"`
}

// Noted adds a synthetic message: the host tells the model something.
type Noted struct {
	Message string `json:"message"`
	Text    string `json:"text"`
}

// ExecutionStarted opens an execution: the work from a wake to the next idle.
type ExecutionStarted struct {
	Execution string `json:"execution"`
}

// ExecutionEnded is an execution's one terminal event, and its idle message.
type ExecutionEnded struct {
	Execution string   `json:"execution"`
	Message   string   `json:"message"`
	Outcome   Outcome  `json:"outcome"`
	Failure   *Failure `json:"failure,omitempty"`
}

// StepStarted precedes a model request. Attempt counts from 1; a later one
// starts the same message afresh.
type StepStarted struct {
	Message string   `json:"message"`
	Attempt int      `json:"attempt"`
	Agent   string   `json:"agent"`
	Model   ModelRef `json:"model"`
}

// PartRef names a text or reasoning part. Ordinal counts from 0 for each kind.
type PartRef struct {
	Message string   `json:"message"`
	Kind    PartKind `json:"kind"`
	Ordinal int      `json:"ordinal,omitempty"`
	Field   string   `json:"field,omitempty"`
}

// PartStarted opens a text or reasoning part.
type PartStarted struct{ PartRef }

// Delta is the next piece of an open part. It is never journaled.
type Delta struct {
	PartRef
	Text string `json:"text"`
}

// PartEnded holds the whole text of a part.
type PartEnded struct {
	PartRef
	Text string `json:"text"`
}

// ToolCalled records a call of a model whose stream has ended.
type ToolCalled struct {
	Message string `json:"message"`
	Call    Call   `json:"call"`
	// Repeatable calls have no effects, and no [ToolStarted].
	Repeatable bool `json:"repeatable,omitempty"`
}

// StepStreamed says that the model has sent all that it will.
type StepStreamed struct {
	Message   string `json:"message"`
	Finish    Finish `json:"finish"`
	RawFinish string `json:"rawFinish,omitempty"`
	Usage     Usage  `json:"usage,omitzero"`
}

// RetryScheduled says that attempt number Attempt of a step starts at At.
type RetryScheduled struct {
	Message string  `json:"message"`
	Attempt int     `json:"attempt"`
	At      Millis  `json:"at"`
	Failure Failure `json:"failure"`
}

// ToolStarted is synced before a call with effects runs. From here until its
// [ToolSettled], a crash leaves the call in doubt.
type ToolStarted struct {
	Message string `json:"message"`
	Call    string `json:"call"`
	// Marker is what the call's processes can be found by.
	Marker string `json:"marker"`
}

// ToolSettled is a call's one result.
type ToolSettled struct {
	Message string `json:"message"`
	Call    string `json:"call"`
	Result  Result `json:"result"`
}

// StepEnded closes a step, all of whose calls have settled.
type StepEnded struct {
	Message   string   `json:"message"`
	Finish    Finish   `json:"finish,omitempty"`
	RawFinish string   `json:"rawFinish,omitempty"`
	Usage     Usage    `json:"usage,omitzero"`
	Failure   *Failure `json:"failure,omitempty"`
	// Discarded says that the step will be repeated, and models will not see it.
	Discarded bool `json:"discarded,omitempty"`
	// Total is the session's usage, this step included.
	Total Usage `json:"total,omitzero"`
}

// Asked makes a call wait for a person.
type Asked struct{ Request }

// Answered settles a request.
type Answered struct {
	Request string `json:"request"`
	// Question tells the question tool's requests from those for a permission.
	Question bool   `json:"question,omitempty"`
	Answer   Answer `json:"answer"`
}

// JobStarted says that a call has left processes running.
type JobStarted struct{ Job }

// JobEnded says that the last process of a job is gone.
type JobEnded struct {
	Job string `json:"job"`
}

// CancelRequested begins a cancel, and parks all pending input.
type CancelRequested struct {
	// Steering leaves steering input to run once the cancel is done.
	Steering bool `json:"steering,omitempty"`
	// All ends background work too.
	All bool `json:"all,omitempty"`
	// Dropped counts the items that were discarded with this request.
	Dropped int `json:"dropped,omitempty"`
}

// Cancelled says that the work has stopped.
type Cancelled struct {
	Receipt Receipt `json:"receipt"`
}

// Suspended says that the host shut down cleanly with the execution open.
type Suspended struct{}

// Recovered says that a new owner goes on with the open execution.
type Recovered struct {
	// Crash is false if the previous owner had shut down cleanly.
	Crash bool `json:"crash,omitempty"`
}

// Held puts the session in the state [Unknown] or [Quarantined], and parks
// all pending input.
type Held struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Unfinished says that a turn was cut short, which a resume goes on with.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Resumed lifts a hold, and wakes all pending input.
type Resumed struct {
	// Unasked says that the host's recovery policy resumed, not a person.
	Unasked bool `json:"unasked,omitempty"`
}
