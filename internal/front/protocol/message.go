package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Message is one entry of a transcript. Its Type says which fields are set.
type Message struct {
	ID   string              `json:"id"`
	Type session.MessageKind `json:"type"`
	Time MessageTime         `json:"time"`

	// Text is set on user, synthetic and system messages, even if it is empty.
	Text        *string         `json:"text,omitempty"`
	Files       []File          `json:"files,omitempty"`
	Agents      []NamedAgent    `json:"agents,omitempty"`
	Skills      []NamedSkill    `json:"skills,omitempty"`
	Description string          `json:"description,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`

	// The fields from Agent to Retry are set on assistant messages. Compactions and agent or model
	// switches set some of them too.
	Agent     string         `json:"agent,omitempty"`
	Model     Model          `json:"model,omitzero"`
	Content   []Part         `json:"content,omitzero"`
	Snapshot  *Snapshot      `json:"snapshot,omitempty"`
	Finish    session.Finish `json:"finish,omitempty"`
	RawFinish string         `json:"rawFinish,omitempty"`
	Cost      *float64       `json:"cost,omitempty"`
	Tokens    *Tokens        `json:"tokens,omitempty"`
	Retry     *Retry         `json:"retry,omitempty"`

	// Status, Reason and Summary are set on compactions. Reason is "auto" or "manual".
	Status  string  `json:"status,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Summary *string `json:"summary,omitempty"`

	// Place is the destination of a move.
	Place
	// Previous is what a switch has replaced: an agent's id, a [Model] or a [Place].
	Previous Value `json:"previous,omitempty"`

	// Outcome is set on idle messages.
	Outcome session.Outcome `json:"outcome,omitempty"`
	Error   *Failure        `json:"error,omitempty"`
}

// The statuses of a compaction.
const (
	CompactionRunning   = "running"
	CompactionCompleted = "completed"
	CompactionFailed    = "failed"
)

// Snapshot names the snapshots from before and after a step, and the files that differ.
type Snapshot struct {
	Start string   `json:"start,omitempty"`
	End   string   `json:"end,omitempty"`
	Files []string `json:"files"`
}

// FinishError is the Finish of a step that failed.
const FinishError session.Finish = "error"

// MessageTime holds a message's timestamps.
type MessageTime struct {
	Created   session.Millis `json:"created"`
	Streamed  session.Millis `json:"streamed,omitempty"`
	Completed session.Millis `json:"completed,omitempty"`
}

// Part is a piece of an assistant message.
type Part struct {
	Type session.PartKind `json:"type"`
	// Text is set on text and reasoning, even if it is empty.
	Text *string `json:"text,omitempty"`
	// Native is the provider's own data, which is sent back to it with the part.
	Native json.RawMessage `json:"native,omitempty"`

	// The fields down to State are set on tool parts.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Executed says that the provider ran the tool itself. On Troupe it is always false.
	Executed *bool      `json:"executed,omitempty"`
	State    *ToolState `json:"state,omitempty"`

	Time PartTime `json:"time,omitzero"`
}

// PartTime holds the timestamps of a reasoning or tool part.
type PartTime struct {
	Created   session.Millis `json:"created"`
	Completed session.Millis `json:"completed,omitempty"`
}

// ToolState is the state of a tool call.
type ToolState struct {
	Status   string          `json:"status"`
	Input    json.RawMessage `json:"input"`
	Content  []ToolContent   `json:"content,omitempty"`
	Error    *Failure        `json:"error,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// The statuses of a call.
const (
	ToolRunning   = "running"
	ToolCompleted = "completed"
	ToolError     = "error"
)

// ToolContent is a block of a tool's output.
type ToolContent struct {
	// Type is "text", or "file" for a link, which has the fields from URI on.
	Type string  `json:"type"`
	Text *string `json:"text,omitempty"`
	URI  string  `json:"uri,omitempty"`
	MIME string  `json:"mime,omitempty"`
	Name string  `json:"name,omitempty"`
}

// Retry says when a step is tried again, and why.
type Retry struct {
	Attempt int            `json:"attempt"`
	At      session.Millis `json:"at"`
	Error   *Failure       `json:"error,omitempty"`
}

// Failure says why a tool call, a step or an execution failed.
type Failure struct {
	Type         string          `json:"type"`
	Message      string          `json:"message"`
	Status       int             `json:"status,omitempty"`
	Response     FailureResponse `json:"response,omitzero"`
	RetryAfterMs int64           `json:"retryAfterMs,omitempty"`
}

// ToSession returns the failure as the host holds it, or nil for nil.
func (f *Failure) ToSession() *session.Failure {
	if f == nil {
		return nil
	}
	return &session.Failure{
		Type:         f.Type,
		Message:      f.Message,
		Status:       f.Status,
		Body:         f.Response.Body,
		RetryAfterMs: f.RetryAfterMs,
	}
}

// FailureResponse is what a provider answered.
type FailureResponse struct {
	Body string `json:"body"`
}
