package session

import "encoding/json"

// NewSession describes a session to create. Every field is optional.
type NewSession struct {
	// ID begins with "ses". If that session exists, it is returned as it is.
	ID string
	// Parent makes a child, which works in its parent's directory.
	Parent string
	// Directory is an absolute path. The default is the host's working directory.
	Directory string
	Title     string
	Agent     string
	Model     ModelRef
	// Metadata is a JSON object that the host only keeps.
	Metadata json.RawMessage
	Rules    []Rule
}

// Prompt is an input for a session.
type Prompt struct {
	// ID begins with "msg_". Choose one to make the prompt safe to send again:
	// the same id with the same content is admitted once.
	ID string
	// Kind is empty for a user's prompt. For a move, Text is the directory.
	Kind ItemKind
	Text string
	// Command names a slash command, whose arguments are Text. A plugin's command
	// is run instead of admitted, and gives no item. Under one ID, a plugin's command
	// or a template's shell runs at most once.
	Command string
	// Agents and Skills are those that the text names. They need only an ID.
	Agents, Skills []Reference
	// Description is what a user interface shows in place of a synthetic input's text.
	Description string
	// Files need only a URI, which is file: or data:.
	Files []File
	// Metadata is a JSON object that the host only keeps.
	Metadata json.RawMessage
	// Delivery is [Steer] if empty.
	Delivery Delivery
	// AdmitOnly puts the prompt in the inbox without waking the session.
	AdmitOnly bool
}

// Interrupt says how far an interrupt goes. With the zero value, pending input
// is parked and background work goes on.
type Interrupt struct {
	// Resume goes on with steering input once the work has stopped.
	Resume bool
	// Drop discards pending input.
	Drop bool
	// All ends the session's background work too.
	All bool
}

// ListQuery selects a page of sessions, which are ordered by their last update.
// Filters that are left zero match everything.
type ListQuery struct {
	// Limit is 50 if zero, and at most 1,000.
	Limit int
	// OldestFirst reverses the default order.
	OldestFirst bool
	// AfterID and AfterUpdated are those of the session that the page follows.
	AfterID      string
	AfterUpdated Millis

	Directory, Project string
	Subpath            *string
	// Parent selects a session's children, or the roots if it points to "".
	Parent   *string
	Archived *bool
	// Search is text that the title holds, in any case.
	Search string
	// User is the id of the user whose sessions are selected. A member finds only their own.
	User string
}

// MessageQuery selects a page of a transcript.
type MessageQuery struct {
	// Limit is 50 if zero, and at most 1,000.
	Limit int
	// OldestFirst reverses the default order.
	OldestFirst bool
	// After is the id of the message that the page follows, in that order.
	After string
	// Kind, if set, leaves the other kinds out.
	Kind MessageKind
}

// LogQuery selects a part of a session's journal.
type LogQuery struct {
	// From is the sequence number of the first event.
	From uint64
	// Follow goes on with new events, until the session is deleted.
	Follow bool
	// CaughtUp, if set, is called whenever the caller has had every event up to
	// the sequence number last, and there is none beyond it.
	CaughtUp func(last uint64)
}

// DiffQuery selects turns, by the ids of messages in them.
type DiffQuery struct {
	// From is in the first turn; the default is the latest. To is in the last one;
	// the default is the first.
	From, To string
	// Context is the number of lines around each change, or nil for 3.
	Context *int
}

// SessionJob is a background job, with the session that it belongs to.
type SessionJob struct {
	Job
	Session string
}
