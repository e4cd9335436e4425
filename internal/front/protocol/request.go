package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Permission is an approval that a tool call waits for. It is also the data of [EventPermissionAsked].
type Permission struct {
	ID        string           `json:"id"`
	SessionID string           `json:"sessionID"`
	Action    string           `json:"action"`
	Resources []string         `json:"resources"`
	Save      []string         `json:"save,omitempty"`
	Source    PermissionSource `json:"source"`
	// Metadata is a [session.Preview] on Troupe, with the diff under "files", where
	// OpenCode's clients look for it. On OpenCode it is any object.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Message holds the preview's notes as plain text.
	Message string `json:"message,omitempty"`
}

// PermissionSource is the tool call that needs the approval.
type PermissionSource struct {
	// Type is always "tool".
	Type string `json:"type"`
	CallRef
}

// CallRef names a tool call of a message.
type CallRef struct {
	MessageID string `json:"messageID"`
	ID        string `json:"id"`
}

// PermissionReply is the body of a reply to a [Permission].
type PermissionReply struct {
	Decision session.Decision `json:"decision"`
	// Message goes to the model with a rejection. Without it the turn ends.
	Message string `json:"message,omitempty"`
}

// SavedPermission is a pattern that was approved for a whole project.
type SavedPermission struct {
	ID        string    `json:"id"`
	ProjectID string    `json:"projectID"`
	Action    string    `json:"action"`
	Resource  string    `json:"resource"`
	Time      SavedTime `json:"time"`
	// User is Troupe's own, and is empty for the built-in admin.
	User string `json:"user,omitempty"`
}

// SavedTime holds a saved permission's timestamps.
type SavedTime struct {
	Created session.Millis `json:"created"`
	Updated session.Millis `json:"updated"`
}

// Form holds the questions of one call of the question tool.
type Form struct {
	ID        string       `json:"id"`
	SessionID string       `json:"sessionID"`
	Title     string       `json:"title"`
	Metadata  FormMetadata `json:"metadata"`
	Fields    []FormField  `json:"fields"`
	// State is set only by the route that returns a single form.
	State FormState `json:"state,omitzero"`
}

// FormMetadata says where a form comes from.
type FormMetadata struct {
	// Kind is always "question".
	Kind string  `json:"kind"`
	Tool CallRef `json:"tool"`
}

// FormField is one question. Keys run from q0.
type FormField struct {
	Key         string `json:"key"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`
	// Type is "string" or "multiselect".
	Type    string       `json:"type"`
	Options []FormOption `json:"options"`
	// Custom allows answers that are not among the options.
	Custom bool `json:"custom"`
}

// FormOption is a suggested answer.
type FormOption struct {
	Value       string `json:"value"`
	Label       string `json:"label"`
	Description string `json:"description,omitempty"`
}

// FormState says whether and how a form was answered.
type FormState struct {
	// Status is "pending", "answered" or "cancelled".
	Status  string     `json:"status"`
	Answer  FormAnswer `json:"answer,omitzero"`
	Message string     `json:"message,omitempty"`
}

// FormAnswer maps a field's key to a string, or for a multiselect to a list of them.
type FormAnswer map[string]any

// FormReply is the body of a reply to a [Form].
type FormReply struct {
	Answer FormAnswer `json:"answer"`
}
