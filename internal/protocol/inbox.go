package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Prompt is the body of POST /api/session/{id}/prompt.
type Prompt struct {
	ID    string       `json:"id,omitempty"`
	Text  string       `json:"text"`
	Files []PromptFile `json:"files,omitempty"`
	// Agents and Skills are refused unless they are empty.
	Agents   []json.RawMessage `json:"agents,omitempty"`
	Skills   []json.RawMessage `json:"skills,omitempty"`
	Metadata json.RawMessage   `json:"metadata,omitempty"`
	Delivery session.Delivery  `json:"delivery,omitempty"`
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

// InboxItem is an admitted prompt.
type InboxItem struct {
	ID        string    `json:"id"`
	SessionID string    `json:"sessionID"`
	Time      InboxTime `json:"time"`
	InboxEntry
}

// InboxTime holds the moment of an admission.
type InboxTime struct {
	Created session.Millis `json:"created"`
}

// InboxEntry is what an inbox item holds.
type InboxEntry struct {
	// Type is always "user".
	Type     string           `json:"type"`
	Payload  Payload          `json:"payload"`
	Delivery session.Delivery `json:"delivery"`
}

// Payload is what a user said.
type Payload struct {
	Text     string          `json:"text"`
	Files    []File          `json:"files,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// UpdateItem is the body of PATCH /api/session/{id}/inbox/{inboxID}.
type UpdateItem struct {
	Delivery session.Delivery `json:"delivery"`
}
