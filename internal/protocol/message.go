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

	// Text is set on user and synthetic messages, even if it is empty.
	Text     *string         `json:"text,omitempty"`
	Files    []File          `json:"files,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`

	// The fields down to Retry are set on assistant messages.
	Agent     string         `json:"agent,omitempty"`
	Model     Model          `json:"model,omitzero"`
	Content   []Part         `json:"content,omitzero"`
	Finish    session.Finish `json:"finish,omitempty"`
	RawFinish string         `json:"rawFinish,omitempty"`
	Cost      *float64       `json:"cost,omitempty"`
	Tokens    *Tokens        `json:"tokens,omitempty"`
	Retry     *Retry         `json:"retry,omitempty"`

	// Outcome is set on idle messages.
	Outcome session.Outcome `json:"outcome,omitempty"`
	Error   *Failure        `json:"error,omitempty"`
}

// FinishError is the Finish of a step that failed.
const FinishError session.Finish = "error"

// MessageTime holds the moments of a message's life.
type MessageTime struct {
	Created   session.Millis `json:"created"`
	Streamed  session.Millis `json:"streamed,omitempty"`
	Completed session.Millis `json:"completed,omitempty"`
}

// Part is a piece of an assistant message.
type Part struct {
	Type session.PartKind `json:"type"`
	// Text is set on text and reasoning, even if it is empty.
	Text   *string `json:"text,omitempty"`
	Native Native  `json:"native,omitzero"`

	// The fields down to State are set on tool parts.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Executed says that the provider ran the tool, which is never so.
	Executed *bool      `json:"executed,omitempty"`
	State    *ToolState `json:"state,omitempty"`

	Time PartTime `json:"time,omitzero"`
}

// Native holds what is particular to a provider.
type Native struct {
	ReasoningField string `json:"reasoningField,omitempty"`
}

// PartTime holds the moments of a reasoning or tool part's life.
type PartTime struct {
	Created   session.Millis `json:"created"`
	Completed session.Millis `json:"completed,omitempty"`
}

// ToolState is where a call stands.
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
	// Type is always "text".
	Type string `json:"type"`
	Text string `json:"text"`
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

// FailureResponse is what a provider answered.
type FailureResponse struct {
	Body string `json:"body"`
}
