package protocol

import "github.com/troupe/troupe/actors/session"

// Secret describes one of a user's secrets. No reply has its value.
type Secret struct {
	ID   string `json:"id"`
	Kind string `json:"kind" enum:"key,git,author,variable"`
	// Name is a key's provider, a git credential's host or URL, or a variable's name.
	Name  string `json:"name"`
	Label string `json:"label,omitempty"`
	// Active is false for a key whose provider is called with another.
	Active  bool           `json:"active"`
	Updated session.Millis `json:"updated"`
	// Locked says that the host lacks the key that sealed it, so that it must be entered again.
	Locked bool `json:"locked,omitempty"`
	// User is set where the secrets of several users are listed.
	User string `json:"user,omitempty"`
}

// NewSecret replaces the caller's secret of the same kind and name.
type NewSecret struct {
	Kind string `json:"kind" enum:"key,git,author,variable"`
	Name string `json:"name,omitempty"`
	// Value is a key, a password or token, an author as in "Ada <ada@example.com>", or a variable's value.
	Value string `json:"value"`
	// Username goes with a git credential, if its server wants a particular one.
	Username string `json:"username,omitempty"`
	Label    string `json:"label,omitempty"`
}

// Seal is the state of the key that seals secrets. Keys are named by ids, which are no secret.
type Seal struct {
	// Key is the one in use. It is empty until something has been sealed.
	Key string `json:"key"`
	// Previous is set by a rotation that has replaced a key.
	Previous string `json:"previous,omitempty"`
	// InFile says that the key is in the data folder, and not in the environment.
	InFile bool `json:"inFile"`
	// Secrets counts those of all users, and Locked lists those that must be entered again.
	Secrets int      `json:"secrets"`
	Locked  []Secret `json:"locked"`
	// Lacking names the nodes that do not have Key.
	Lacking []string `json:"lacking,omitempty"`
}

// RedactedKey stands where OpenCode's server has a credential's value.
const RedactedKey = "[redacted]"

// Credential is OpenCode's form of a provider's key.
type Credential struct {
	ID            string          `json:"id"`
	IntegrationID string          `json:"integrationID"`
	Label         string          `json:"label"`
	Active        bool            `json:"active"`
	Value         CredentialValue `json:"value"`
}

// CredentialValue is a key. In a reply that is always [RedactedKey].
type CredentialValue struct {
	Type string `json:"type"`
	Key  string `json:"key,omitempty"`
}

// NewCredential adds a key beside those that its provider has.
type NewCredential struct {
	ID            string          `json:"id,omitempty"`
	IntegrationID string          `json:"integrationID"`
	Label         string          `json:"label,omitempty"`
	Value         CredentialValue `json:"value"`
	Activate      *bool           `json:"activate,omitempty"`
}

// CredentialChange renames a key.
type CredentialChange struct {
	Label string `json:"label"`
}

// KeyConnection adds a key for an integration, and makes it the active one.
type KeyConnection struct {
	Key   string `json:"key"`
	Label string `json:"label,omitempty"`
}

// Integration is a provider that takes a key.
type Integration struct {
	ID      string              `json:"id"`
	Name    string              `json:"name"`
	Methods []IntegrationMethod `json:"methods"`
	// Connections begin with the one in use.
	Connections []Connection `json:"connections"`
}

// IntegrationMethod is a way to connect. Troupe has only "key".
type IntegrationMethod struct {
	Type string `json:"type"`
}

// Connection is a "credential" of the user's, or an "env" that stands for the host's key.
type Connection struct {
	Type   string            `json:"type"`
	ID     string            `json:"id,omitempty"`
	Label  string            `json:"label,omitempty"`
	Method string            `json:"method,omitempty"`
	Name   string            `json:"name,omitempty"`
	Status *ConnectionStatus `json:"status,omitempty"`
}

// ConnectionStatus says that a key must be entered again.
type ConnectionStatus struct {
	Status  string `json:"status"`
	Message string `json:"message"`
}

// The events about a user's keys. Both have [CredentialData].
const (
	EventCredentials        = "credential.updated"
	EventCredentialSwitched = "credential.switched"
)

// CredentialData names a key that has changed, or the one that a provider is called with from now on, if any.
type CredentialData struct {
	IntegrationID string  `json:"integrationID"`
	CredentialID  *string `json:"credentialID"`
}
