package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Prompt is the body of POST /api/session/{id}/prompt.
type Prompt struct {
	ID       string           `json:"id,omitempty"`
	Text     string           `json:"text"`
	Files    []PromptFile     `json:"files,omitempty"`
	Agents   []NamedAgent     `json:"agents,omitempty"`
	Skills   []PromptSkill    `json:"skills,omitempty"`
	Metadata json.RawMessage  `json:"metadata,omitempty"`
	Delivery session.Delivery `json:"delivery,omitempty"`
	// Resume, if false, admits the prompt without waking the session.
	Resume *bool `json:"resume,omitempty"`
}

// PromptFile asks to attach what is at a file: or data: URI.
type PromptFile struct {
	URI         string           `json:"uri"`
	Name        string           `json:"name,omitempty"`
	Description string           `json:"description,omitempty"`
	Mention     *session.Mention `json:"mention,omitempty"`
}

// NamedAgent is an agent that a prompt names.
type NamedAgent struct {
	Name    string           `json:"name"`
	Mention *session.Mention `json:"mention,omitempty"`
}

// PromptSkill asks to attach a skill.
type PromptSkill struct {
	ID      string           `json:"id"`
	Mention *session.Mention `json:"mention,omitempty"`
}

// NamedSkill is an attached skill with its content.
type NamedSkill struct {
	PromptSkill
	Name string `json:"name"`
	Text string `json:"text,omitempty"`
}

// File is an attachment with its content.
type File struct {
	Data        []byte           `json:"data"`
	MIME        string           `json:"mime"`
	Source      FileSource       `json:"source"`
	Name        string           `json:"name,omitempty"`
	Description string           `json:"description,omitempty"`
	Mention     *session.Mention `json:"mention,omitempty"`
}

// FileSource says where an attachment came from.
type FileSource struct {
	// Type is "inline" or "uri".
	Type string `json:"type"`
	URI  string `json:"uri,omitempty"`
}

// InboxItem is an admitted input.
type InboxItem struct {
	ID        string    `json:"id"`
	SessionID string    `json:"sessionID"`
	Time      InboxTime `json:"time"`
	InboxEntry
}

// InboxTime holds when an item was admitted.
type InboxTime struct {
	Created session.Millis `json:"created"`
}

// InboxEntry is what an inbox item holds.
type InboxEntry struct {
	// Type is "user", "synthetic", "compaction" or "move".
	Type     string           `json:"type"`
	Payload  Payload          `json:"payload"`
	Delivery session.Delivery `json:"delivery"`
}

// Payload is an input's content, or the destination of a move. It is empty for a compaction.
type Payload struct {
	// Text is set on a user's or a synthetic input, even if it is empty.
	Text        *string         `json:"text,omitempty"`
	Files       []File          `json:"files,omitempty"`
	Agents      []NamedAgent    `json:"agents,omitempty"`
	Skills      []NamedSkill    `json:"skills,omitempty"`
	Description string          `json:"description,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Place
}

// UpdateItem is the body of PATCH /api/session/{id}/inbox/{inboxID}.
type UpdateItem struct {
	Delivery session.Delivery `json:"delivery"`
}
