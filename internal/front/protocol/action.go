package protocol

import (
	"bytes"
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// RunCommand is the body of POST /api/session/{id}/command. Text is the arguments.
type RunCommand struct {
	Name string `json:"name"`
	Prompt
}

// UseSkill is the body of POST /api/experimental/session/{id}/skill.
type UseSkill struct {
	ID     string `json:"id"`
	Resume *bool  `json:"resume,omitempty"`
}

// Synthetic is the body of POST /api/session/{id}/synthetic.
type Synthetic struct {
	ID          string           `json:"id,omitempty"`
	Text        string           `json:"text"`
	Description string           `json:"description,omitempty"`
	Metadata    json.RawMessage  `json:"metadata,omitempty"`
	Delivery    session.Delivery `json:"delivery,omitempty"`
	Resume      *bool            `json:"resume,omitempty"`
}

// Compact is the body of POST /api/session/{id}/compact.
type Compact struct {
	ID       string           `json:"id,omitempty"`
	Delivery session.Delivery `json:"delivery,omitempty"`
}

// Move is the body of POST /api/session/{id}/move.
type Move struct {
	Directory string           `json:"directory"`
	Delivery  session.Delivery `json:"delivery,omitempty"`
}

// RunShell is the body of POST /api/session/{id}/shell.
type RunShell struct {
	ID      string `json:"id,omitempty"`
	Command string `json:"command"`
}

// SwitchAgent is the body of POST /api/session/{id}/agent.
type SwitchAgent struct {
	Agent string `json:"agent"`
}

// SwitchModel is the body of POST /api/session/{id}/model.
type SwitchModel struct {
	Model Model `json:"model"`
}

// View is the body of POST /api/session/{id}/view.
type View struct {
	Idle session.Millis `json:"idle"`
}

// Instruction is an entry of a session's system prompt.
type Instruction struct {
	Key   string `json:"key"`
	Value Value  `json:"value"`
}

// PutInstruction is the body that sets an [Instruction].
type PutInstruction struct {
	Value Value `json:"value"`
}

// Value is JSON of any type. A json.RawMessage in this package is an object.
type Value []byte

// MarshalJSON returns v as it is.
func (v Value) MarshalJSON() ([]byte, error) { return v, nil }

// UnmarshalJSON keeps a copy of text.
func (v *Value) UnmarshalJSON(text []byte) error {
	*v = bytes.Clone(text)
	return nil
}

// ForkSession is the body of POST /api/session/{id}/fork.
type ForkSession struct {
	// Before is the first message that is not copied. Without it, all are.
	Before string `json:"before,omitempty"`
	// Files gives the fork a managed workspace of its own, with the files as they were at
	// that step. Only Troupe has it.
	Files bool `json:"files,omitempty"`
}

// StageRevert is the body of POST /api/session/{id}/revert/stage.
type StageRevert struct {
	MessageID string `json:"messageID"`
	// Files, if false, leaves the workspace as it is.
	Files *bool `json:"files,omitempty"`
}
