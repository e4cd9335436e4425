package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Transfer is an exported session: the file of OpenCode's export command.
type Transfer struct {
	Info     Session           `json:"info"`
	Messages []TransferMessage `json:"messages"`
}

// Import is the body of POST /api/experimental/session/import.
type Import struct {
	Transfer
	// Location, if set, replaces Info.Location.
	Location Location `json:"location,omitzero"`
}

// Fields is a JSON object whose values are kept as they are.
type Fields = map[string]json.RawMessage

// TransferMessage is a [Message] with every field that OpenCode may export. Troupe stores some
// of them without using them.
type TransferMessage struct {
	Message
	Metadata Fields         `json:"metadata,omitzero"`
	Content  []TransferPart `json:"content,omitzero"`
	Native   Fields         `json:"native,omitzero"`

	// Skill and Name are set on skill messages.
	Skill string `json:"skill,omitempty"`
	Name  string `json:"name,omitempty"`

	// The rest is set on shell messages, and so is Status.
	ShellID string  `json:"shellID,omitempty"`
	Command *string `json:"command,omitempty"`
	// Exit is a number, or a string such as "NaN" for a number that JSON cannot hold.
	Exit   any             `json:"exit,omitempty"`
	Output *TransferOutput `json:"output,omitempty"`
}

// TransferOutput is what a user's shell command has printed.
type TransferOutput struct {
	Output    string `json:"output"`
	Cursor    int64  `json:"cursor"`
	Size      int64  `json:"size"`
	Truncated bool   `json:"truncated"`
}

// TransferPart is the [Part] of a [TransferMessage].
type TransferPart struct {
	Part
	Native Fields         `json:"native,omitempty"`
	State  *TransferState `json:"state,omitempty"`
	Time   TransferTime   `json:"time,omitzero"`
}

// TransferTime is a [PartTime] that also says when a tool call began to run.
type TransferTime struct {
	PartTime
	Ran session.Millis `json:"ran,omitempty"`
}

// TransferState is the [ToolState] of a [TransferPart]. Its Status may also be "streaming",
// and its Input is then a string.
type TransferState struct {
	ToolState
	Metadata Fields `json:"metadata,omitzero"`
}
