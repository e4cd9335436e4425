package session

import "encoding/json"

// Event is something that happened to a session.
type Event struct {
	Session   string
	Directory string
	// User is the session's, as in [Setup].
	User string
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
type Created struct {
	Setup
	// Seeding says that [Copied] events follow. Until [Seeded], the session does
	// not exist for clients, and a crash erases it.
	Seeding bool `json:"seeding,omitempty"`
}

// Copied adds a finished message of a forked or imported transcript.
type Copied struct {
	Message Message `json:"message"`
}

// Seeded completes a fork or an import, with an imported session's usage and times.
type Seeded struct {
	Usage    Usage   `json:"usage,omitzero"`
	Outcome  Outcome `json:"outcome,omitempty"`
	Created  Millis  `json:"created,omitempty"`
	Busy     Millis  `json:"busy,omitempty"`
	Idle     Millis  `json:"idle,omitempty"`
	Archived Millis  `json:"archived,omitempty"`
}

// Titled gives an untitled session a title that a model has written.
type Titled struct {
	Title string `json:"title"`
	// Model has written it.
	Model ModelRef `json:"model,omitzero"`
	// Total is the session's usage, including the model call that wrote the title.
	Total Usage `json:"total,omitzero"`
}

// Switched changes the session's agent, model or location, whichever To holds. It adds
// a message that says so.
type Switched struct {
	Message  string    `json:"message"`
	To       Selection `json:"to"`
	Previous Selection `json:"previous,omitzero"`
}

// Instructed sets an instruction entry, or removes it if it has no value.
type Instructed struct{ Instruction }

// Viewed says that a person has seen the session as it was at Idle.
type Viewed struct {
	Idle Millis `json:"idle"`
}

// Changed updates the session's settings. Nil fields stay as they are.
type Changed struct {
	Title    *string         `json:"title,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Rules    *[]Rule         `json:"rules,omitempty"`
	Archived *bool           `json:"archived,omitempty"`
	// Adopted says that the title came from a relay. Only the host sets it.
	Adopted bool `json:"adopted,omitempty"`
}

// DeleteRequested begins the session's deletion, which finishes even after a crash.
type DeleteRequested struct {
	// By is the user who has asked for it, if any.
	By string `json:"by,omitempty"`
}

// Deleted tells subscribers that the session is erased. Nothing follows it.
type Deleted struct{}

// Admitted puts an input in the inbox.
type Admitted struct {
	Item     string   `json:"item"`
	Kind     ItemKind `json:"kind,omitempty"`
	Input    Input    `json:"input"`
	Delivery Delivery `json:"delivery"`
	// Digest identifies the prompt as it was sent, to tell a retry from a conflict.
	Digest string `json:"digest"`
	// Wake is false for a prompt that was only to be admitted.
	Wake bool `json:"wake,omitempty"`
	// Root is set for a subagent's task. It is the session whose prompt the task serves,
	// and whose totals it counts against.
	Root string `json:"root,omitempty"`
	// By is the user who has sent it. It is empty for the host's own input, and for a session's.
	By string `json:"by,omitempty"`
}

// ExecutionRequested asks for a turn for an item that was only admitted.
type ExecutionRequested struct {
	Item string `json:"item"`
	// By is the user who has asked for it, if any.
	By string `json:"by,omitempty"`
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

// Delivered takes an item out of the inbox. A prompt or a synthetic input becomes
// a message; for another kind, the next event does what the item asks.
type Delivered struct {
	Item string   `json:"item"`
	Kind ItemKind `json:"kind,omitempty"`
	// Admitted is the sequence number of the event that holds the input.
	Admitted uint64 `json:"admitted"`
}

// RevertBegan is synced before a revert touches a file. A [RevertEnded] always
// follows, even after a crash, and says whether the Changes were made.
type RevertBegan struct {
	Root string `json:"root,omitempty"`
	// RealRoot is Root with all links followed.
	RealRoot string       `json:"realRoot,omitempty"`
	Changes  []FileChange `json:"changes,omitempty"`
	// Revert is what will be staged, or nil to clear the one that is.
	Revert *Revert `json:"revert,omitempty"`
	// Seq is the sequence number at which Revert's message began. Undone holds the changes
	// to Root that stay undone while it is staged.
	Seq    uint64       `json:"seq,omitempty"`
	Undone []FileChange `json:"undone,omitempty"`
}

// RevertEnded stages Revert, or clears the staged one if it is nil. With a
// Failure, nothing changes.
type RevertEnded struct {
	Revert  *Revert  `json:"revert,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// RevertCommitted takes Message, and all that follow it, out of the transcript.
type RevertCommitted struct {
	Message string `json:"message"`
}
