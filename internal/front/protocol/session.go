package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Session describes a session.
type Session struct {
	ID          string          `json:"id"`
	ParentID    string          `json:"parentID,omitempty"`
	Fork        *Fork           `json:"fork,omitempty"`
	ProjectID   string          `json:"projectID"`
	Agent       string          `json:"agent,omitempty"`
	Model       Model           `json:"model,omitzero"`
	Cost        float64         `json:"cost"`
	Tokens      Tokens          `json:"tokens"`
	Outcome     session.Outcome `json:"outcome,omitempty"`
	Time        SessionTime     `json:"time"`
	Title       string          `json:"title,omitempty"`
	Subpath     string          `json:"subpath,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Permissions []session.Rule  `json:"permissions,omitempty"`
	Revert      *Revert         `json:"revert,omitempty"`
	Location    Location        `json:"location"`
}

// Fork says where a session's first messages were copied from.
type Fork struct {
	SessionID string       `json:"sessionID"`
	Boundary  ForkBoundary `json:"boundary"`
}

// ForkBoundary says where the copy ends.
type ForkBoundary struct {
	// Type is "before" or "through".
	Type      string `json:"type"`
	MessageID string `json:"messageID"`
}

// Revert is a staged undo of a message and all that follow it.
type Revert struct {
	MessageID string             `json:"messageID"`
	Files     []session.FileDiff `json:"files"`
}

// Place is a directory in a project.
type Place struct {
	Location  Location `json:"location,omitzero"`
	ProjectID string   `json:"projectID,omitempty"`
	Subpath   string   `json:"subpath,omitempty"`
}

// SessionTime holds a session's timestamps.
type SessionTime struct {
	Created  session.Millis `json:"created"`
	Updated  session.Millis `json:"updated"`
	Busy     session.Millis `json:"busy,omitempty"`
	Idle     session.Millis `json:"idle,omitempty"`
	Viewed   session.Millis `json:"viewed,omitempty"`
	Archived session.Millis `json:"archived,omitempty"`
}

// Model names a model of a provider.
type Model struct {
	ID         string `json:"id"`
	ProviderID string `json:"providerID"`
	Variant    string `json:"variant,omitempty"`
}

// Tokens counts tokens. Each token is counted in exactly one field.
type Tokens struct {
	Input     int64       `json:"input"`
	Output    int64       `json:"output"`
	Reasoning int64       `json:"reasoning"`
	Cache     CacheTokens `json:"cache"`
}

// CacheTokens counts the tokens that went through a provider's prompt cache.
type CacheTokens struct {
	Read  int64 `json:"read"`
	Write int64 `json:"write"`
}

// CreateSession is the body of POST /api/session.
type CreateSession struct {
	ID          string          `json:"id,omitempty"`
	ParentID    string          `json:"parentID,omitempty"`
	Title       string          `json:"title,omitempty"`
	Agent       string          `json:"agent,omitempty"`
	Model       Model           `json:"model,omitzero"`
	Location    Location        `json:"location,omitzero"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Permissions []session.Rule  `json:"permissions,omitempty"`
}

// UpdateSession is the body of PATCH /api/session/{id}. Absent fields stay as they are.
type UpdateSession struct {
	Title       *string         `json:"title,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	Permissions *[]session.Rule `json:"permissions,omitempty"`
	Archived    *bool           `json:"archived,omitempty"`
}

// Active is what /api/session/active says of each busy session.
type Active struct {
	// Type is always "running".
	Type string `json:"type"`
}

// Interrupted is the reply to an interrupt.
type Interrupted struct {
	Interrupted bool `json:"interrupted"`
}
