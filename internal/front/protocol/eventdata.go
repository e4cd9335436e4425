package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// SessionRef names the session of an event.
type SessionRef struct {
	SessionID string `json:"sessionID"`
}

// StepRef names the step of an event.
type StepRef struct {
	SessionRef
	AssistantMessageID string `json:"assistantMessageID"`
}

// CreatedData is what a session was created with.
type CreatedData struct {
	SessionRef
	Slug        string          `json:"slug"`
	Version     string          `json:"version"`
	ProjectID   string          `json:"projectID"`
	Location    Location        `json:"location"`
	Subpath     string          `json:"subpath"`
	ParentID    string          `json:"parentID,omitempty"`
	Title       string          `json:"title,omitempty"`
	Agent       string          `json:"agent,omitempty"`
	Model       Model           `json:"model,omitzero"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Permissions []session.Rule  `json:"permissions,omitempty"`
}

// RenamedData is a session's new title.
type RenamedData struct {
	SessionRef
	Title string `json:"title"`
}

// MetadataData is a session's new metadata.
type MetadataData struct {
	SessionRef
	Metadata json.RawMessage `json:"metadata"`
}

// PermissionsData is a session's new rules.
type PermissionsData struct {
	SessionRef
	Permissions []session.Rule `json:"permissions"`
}

// UsageData is a session's usage so far.
type UsageData struct {
	SessionRef
	Cost   float64 `json:"cost"`
	Tokens Tokens  `json:"tokens"`
}

// ForkedData says where a new session was copied from.
type ForkedData struct {
	SessionRef
	ParentID string       `json:"parentID"`
	Boundary ForkBoundary `json:"boundary"`
}

// ViewedData holds the end time of the latest turn that a person has seen.
type ViewedData struct {
	SessionRef
	Idle session.Millis `json:"idle"`
}

// AgentSelectedData is a session's new agent.
type AgentSelectedData struct {
	SessionRef
	Agent    string `json:"agent"`
	Previous string `json:"previous,omitempty"`
}

// ModelSelectedData is a session's new model.
type ModelSelectedData struct {
	SessionRef
	Model    Model `json:"model"`
	Previous Model `json:"previous,omitzero"`
}

// MovedData is a session's new directory.
type MovedData struct {
	SessionRef
	Place
}

// InstructionsData maps the key of an entry to its value's SHA-256, or to "removed".
type InstructionsData struct {
	SessionRef
	Delta map[string]string `json:"delta"`
}

// CompactionData begins a compaction, or ends it with its Text or its Error.
type CompactionData struct {
	SessionRef
	// Reason is "auto" or "manual".
	Reason  string   `json:"reason"`
	InputID string   `json:"inputID,omitempty"`
	Model   Model    `json:"model,omitzero"`
	Text    string   `json:"text,omitempty"`
	Error   *Failure `json:"error,omitempty"`
	Tokens  *Tokens  `json:"tokens,omitempty"`
	Cost    *float64 `json:"cost,omitempty"`
}

// CompactionDeltaData is the next piece of a summary.
type CompactionDeltaData struct {
	SessionRef
	Text string `json:"text"`
}

// RevertData describes a revert. Revert is set when one is staged. To is set when one is
// committed, and names the first message that was removed.
type RevertData struct {
	SessionRef
	Revert *Revert `json:"revert,omitempty"`
	To     string  `json:"to,omitempty"`
}

// InboxData names an inbox item. Item is set when the item is new, and Delivery when that has
// changed.
type InboxData struct {
	SessionRef
	InboxID  string           `json:"inboxID"`
	Item     *InboxEntry      `json:"item,omitempty"`
	Delivery session.Delivery `json:"delivery,omitempty"`
}

// ExecutionData has the Error of a failure, or the Reason for an interruption.
type ExecutionData struct {
	SessionRef
	Error  *Failure `json:"error,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

// StepStartedData precedes each attempt at a step.
type StepStartedData struct {
	StepRef
	Agent   string         `json:"agent"`
	Model   Model          `json:"model"`
	Started session.Millis `json:"started"`
}

// StepEndedData has the Finish of a step, or the Error that it failed with.
type StepEndedData struct {
	StepRef
	Finish    session.Finish `json:"finish,omitempty"`
	Error     *Failure       `json:"error,omitempty"`
	RawFinish string         `json:"rawFinish,omitempty"`
	Tokens    Tokens         `json:"tokens"`
	Cost      float64        `json:"cost"`
	// Snapshot is the workspace after the step, and Files what the step changed.
	Snapshot string   `json:"snapshot,omitempty"`
	Files    []string `json:"files,omitempty"`
}

// RetryData says when a step is tried again.
type RetryData struct {
	StepRef
	Retry
}

// PartData names a text or reasoning part, and has its whole Text once it ends.
type PartData struct {
	StepRef
	Ordinal int             `json:"ordinal"`
	Text    *string         `json:"text,omitempty"`
	Native  json.RawMessage `json:"native,omitempty"`
}

// DeltaData is the next piece of a part.
type DeltaData struct {
	StepRef
	Ordinal int    `json:"ordinal"`
	Delta   string `json:"delta"`
}

// ToolStartedData names a call and its tool.
type ToolStartedData struct {
	StepRef
	ID   string `json:"id"`
	Name string `json:"name"`
}

// ToolInputData has a call's arguments as the model sent them.
type ToolInputData struct {
	StepRef
	ID   string `json:"id"`
	Text string `json:"text"`
}

// ToolData has a call's Input, its Content or its Error.
type ToolData struct {
	StepRef
	ID       string          `json:"id"`
	Input    json.RawMessage `json:"input,omitempty"`
	Content  []ToolContent   `json:"content,omitempty"`
	Error    *Failure        `json:"error,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Native   json.RawMessage `json:"native,omitempty"`
	// Executed says that the provider ran the tool itself. On Troupe it is always false.
	Executed bool `json:"executed"`
}

// ToolProgressData replaces the metadata of a running call.
type ToolProgressData struct {
	StepRef
	ID       string          `json:"id"`
	Metadata json.RawMessage `json:"metadata"`
}

// MCPData names an MCP server.
type MCPData struct {
	Server string `json:"server"`
}

// PermissionRepliedData is the decision on an approval.
type PermissionRepliedData struct {
	SessionRef
	RequestID string           `json:"requestID"`
	Reply     session.Decision `json:"reply"`
}

// FormCreatedData has a new form.
type FormCreatedData struct {
	Form Form `json:"form"`
}

// FormSettledData names a form, and has its Answer unless it was cancelled.
type FormSettledData struct {
	SessionRef
	ID     string     `json:"id"`
	Answer FormAnswer `json:"answer,omitzero"`
}
