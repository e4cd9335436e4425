package session

import (
	"bytes"
	"encoding/json"
)

// Message is one entry of a session's transcript.
type Message struct {
	ID   string      `json:"id"`
	Kind MessageKind `json:"kind"`
	// Seq is the sequence number of the event that began the message.
	Seq     uint64 `json:"seq"`
	Created Millis `json:"created"`

	// Input is set on user, synthetic and system messages. Its Text is a
	// compaction's summary, and its Metadata may be set on any kind.
	Input Input `json:"input,omitzero"`

	// The fields down to Snapshot are set on assistant messages. Those that apply
	// are set on compactions, and on the messages that record a switch.
	Agent     string   `json:"agent,omitempty"`
	Model     ModelRef `json:"model,omitzero"`
	Parts     []Part   `json:"parts,omitempty"`
	Streamed  Millis   `json:"streamed,omitempty"`
	Completed Millis   `json:"completed,omitempty"`
	Finish    Finish   `json:"finish,omitempty"`
	RawFinish string   `json:"rawFinish,omitempty"`
	Usage     Usage    `json:"usage,omitzero"`
	// Retry is set while the step waits to be tried again.
	Retry *RetryScheduled `json:"retry,omitempty"`
	// Discarded marks a step that was repeated. Models never see it.
	Discarded bool `json:"discarded,omitempty"`
	// Manual marks a command or a compaction that a user asked for.
	Manual   bool      `json:"manual,omitempty"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`

	// Keep is the first message that stays in the context after a compaction.
	Keep string `json:"keep,omitempty"`
	// Previous is what a switch has replaced.
	Previous *Selection `json:"previous,omitempty"`

	// Outcome is set on idle messages.
	Outcome Outcome  `json:"outcome,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}

// Open reports whether more may be added to the message.
func (m *Message) Open() bool {
	return (m.Kind == AssistantMessage || m.Kind == CompactionMessage) && m.Completed == 0
}

// Selection holds an agent, a model or a location.
type Selection struct {
	Agent    string    `json:"agent,omitempty"`
	Model    ModelRef  `json:"model,omitzero"`
	Location *Location `json:"location,omitempty"`
}

// MessageKind tells the kinds of message apart. Later releases may add some.
type MessageKind string

const (
	// UserMessage is a delivered input.
	UserMessage MessageKind = "user"
	// AssistantMessage is one step: a model's reply, with its calls' results.
	AssistantMessage MessageKind = "assistant"
	// SyntheticMessage is a note to the model from the host or a program.
	SyntheticMessage MessageKind = "synthetic"
	// SystemMessage is an imported note from another host.
	SystemMessage MessageKind = "system"
	// CompactionMessage is a summary. Once it is complete, models see it in place of the
	// messages before its Keep.
	CompactionMessage MessageKind = "compaction"
	// AgentMessage, ModelMessage and MoveMessage record a switch to their Agent,
	// their Model and their Input.Move.
	AgentMessage MessageKind = "agent-switched"
	ModelMessage MessageKind = "model-switched"
	MoveMessage  MessageKind = "location-switched"
	// IdleMessage closes an execution.
	IdleMessage MessageKind = "idle"
)

// Finish says why a model stopped.
type Finish string

// The reasons for a model to stop.
const (
	FinishStop          Finish = "stop"
	FinishLength        Finish = "length"
	FinishToolCalls     Finish = "tool-calls"
	FinishContentFilter Finish = "content-filter"
	FinishUnknown       Finish = "unknown"
)

// Part is a piece of an assistant message.
type Part struct {
	Kind PartKind `json:"kind"`
	// Text is set on text and reasoning. While they stream, it is the text so far.
	Text string `json:"text,omitempty"`
	// Field is the provider's name for reasoning, under which it is sent back.
	Field string `json:"field,omitempty"`
	// Native is a JSON object that the provider wants back with the part, such as
	// a signature. A part may have nothing else.
	Native json.RawMessage `json:"native,omitempty"`

	// Call is set on tool parts, and Result once the call has settled.
	Call   Call    `json:"call,omitzero"`
	Result *Result `json:"result,omitempty"`
	// Output is the latest that a command has printed, while it runs. It is never stored.
	Output *Output `json:"output,omitempty"`
	// Child is the session that a subagent call has started, with ChildPrompt.
	Child       string `json:"child,omitempty"`
	ChildPrompt string `json:"childPrompt,omitempty"`

	Created   Millis `json:"created"`
	Completed Millis `json:"completed,omitempty"`
}

// PartKind tells the kinds of part apart.
type PartKind string

// The kinds of part.
const (
	TextPart      PartKind = "text"
	ReasoningPart PartKind = "reasoning"
	ToolPart      PartKind = "tool"
	// SummaryPart appears only in the deltas of a compaction.
	SummaryPart PartKind = "summary"
)

// Call is a model's request to run a tool. Its ID is unique within its step.
type Call struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Arguments is the text as the model sent it, which may not be JSON.
	Arguments string `json:"arguments"`
	// Native is the text of a JSON object that the provider wants back with the call.
	Native string `json:"native,omitempty"`
}

// Input returns the call's arguments. If they are not a JSON object it
// returns an empty one, and false.
func (c Call) Input() (json.RawMessage, bool) {
	raw := bytes.TrimSpace([]byte(c.Arguments))
	if len(raw) == 0 || raw[0] != '{' || !json.Valid(raw) {
		return json.RawMessage("{}"), false
	}
	return raw, true
}

// Result is how a call ended: with Output, or with a Failure.
type Result struct {
	// Output holds blocks of text. The model reads them joined by newlines.
	Output []string `json:"output,omitempty"`
	// Files are images and PDFs, which the model sees after the text. A tool sets Data,
	// and perhaps Name. A file with only a URI is a link from an import, for clients alone.
	Files []File `json:"files,omitempty"`
	// Instructions are those that a read has added to the context. The model reads them after Output.
	Instructions []FolderInstructions `json:"instructions,omitempty"`
	// Metadata is a JSON object for clients. The model does not see it.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	Failure  *Failure        `json:"failure,omitempty"`
}

// FolderInstructions is a folder's own AGENTS.md, as a model is given it.
type FolderInstructions struct {
	Path string `json:"path"`
	Text string `json:"text"`
}
