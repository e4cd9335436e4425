package protocol

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// ConfigEntry is a config file, with those of its keys that hold no secret.
type ConfigEntry struct {
	// Type is always "document".
	Type string          `json:"type"`
	Path string          `json:"path,omitempty"`
	Info json.RawMessage `json:"info"`
}

// Agent describes an agent, without its prompt.
type Agent struct {
	ID          string       `json:"id"`
	Name        string       `json:"name"`
	Model       Model        `json:"model,omitzero"`
	Request     AgentRequest `json:"request"`
	Description string       `json:"description,omitempty"`
	// Mode is "primary", "subagent" or "all".
	Mode        string         `json:"mode"`
	Hidden      bool           `json:"hidden"`
	Color       string         `json:"color,omitempty"`
	Steps       int            `json:"steps,omitempty"`
	Permissions []session.Rule `json:"permissions"`
}

// AgentRequest is required by the protocol. It is always empty, since what an
// agent adds to its requests may be secret.
type AgentRequest struct {
	Settings struct{} `json:"settings"`
	Headers  struct{} `json:"headers"`
	Body     struct{} `json:"body"`
}

// ModelInfo describes a model.
type ModelInfo struct {
	ID           string       `json:"id"`
	ModelID      string       `json:"modelID"`
	ProviderID   string       `json:"providerID"`
	Family       string       `json:"family,omitempty"`
	Name         string       `json:"name"`
	Package      string       `json:"package,omitempty"`
	Capabilities Capabilities `json:"capabilities"`
	Variants     []Variant    `json:"variants"`
	Time         ModelTime    `json:"time"`
	Cost         []ModelCost  `json:"cost"`
	Status       string       `json:"status"`
	Enabled      bool         `json:"enabled"`
	Limit        ModelLimit   `json:"limit"`
}

// Capabilities says which inputs and outputs a model supports.
type Capabilities struct {
	Tools       bool     `json:"tools"`
	Input       []string `json:"input"`
	Output      []string `json:"output"`
	Temperature bool     `json:"temperature,omitempty"`
}

// Variant names a model's set of request settings.
type Variant struct {
	ID string `json:"id"`
}

// ModelTime holds a model's release time, or 0 if it is unknown.
type ModelTime struct {
	Released session.Millis `json:"released"`
}

// ModelCost is a price in US dollars per million tokens.
type ModelCost struct {
	Tier   CostTier  `json:"tier,omitzero"`
	Input  float64   `json:"input"`
	Output float64   `json:"output"`
	Cache  CacheCost `json:"cache"`
}

// CostTier limits a price to the requests with more than Size tokens of input.
type CostTier struct {
	// Type is always "context".
	Type string `json:"type"`
	Size int    `json:"size"`
}

// CacheCost is the price of a provider's prompt cache.
type CacheCost struct {
	Read  float64 `json:"read"`
	Write float64 `json:"write"`
}

// ModelLimit is in tokens. Zero means unknown.
type ModelLimit struct {
	Context int `json:"context"`
	Input   int `json:"input,omitempty"`
	Output  int `json:"output"`
}

// Provider describes a provider, without its settings.
type Provider struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Activation is "enabled" by the config, or "auto" by the environment.
	Activation string `json:"activation"`
	Package    string `json:"package"`
}

// Command describes a slash command.
type Command struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

// Skill is a file of instructions.
type Skill struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Path        string `json:"path"`
	Content     string `json:"content"`
}

// AddMCP is the body of PUT /api/experimental/mcp/{server}.
type AddMCP struct {
	// Config is one server, as under mcp.servers in a config file.
	Config json.RawMessage `json:"config"`
}

// Migration is the state of the move from OpenCode 1's storage.
type Migration struct {
	Status string `json:"status"`
}

// ProjectInfo describes a checkout, or a directory outside any checkout.
type ProjectInfo struct {
	ID        string      `json:"id"`
	Canonical string      `json:"canonical"`
	VCS       string      `json:"vcs,omitempty"`
	Time      ProjectTime `json:"time"`
	// Sandboxes are the linked worktrees that sessions work in.
	Sandboxes []string `json:"sandboxes"`
}

// ProjectTime holds when a project's sessions were first created and last updated.
type ProjectTime struct {
	Created session.Millis `json:"created"`
	Updated session.Millis `json:"updated"`
	Active  session.Millis `json:"active"`
}

// VCS is the state of a location's checkout. It is empty if there is none.
type VCS struct {
	Provider string `json:"provider,omitempty"`
	Branch   Branch `json:"branch"`
}

// Branch names a checkout's current and default branch. One that is unknown is empty.
type Branch struct {
	Current string `json:"current,omitempty"`
	Default string `json:"default,omitempty"`
}

// FileEntry is a file or a directory.
type FileEntry struct {
	// Path is relative to the location. A directory's path ends in a slash.
	Path string `json:"path"`
	// Type is "file" or "directory".
	Type string `json:"type"`
}
