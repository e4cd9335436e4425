package plugin

import (
	"context"
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// Commands is the event of the transform that changes a directory's slash commands.
//
// A transform is a hook that changes what a directory offers. Whenever the plugins or
// the directory's config change, all transforms run again, each on the result of the
// one before. So they should have no other effects.
type Commands struct {
	// ByName holds the plugins' commands. They override configured ones.
	ByName map[string]Command `json:"commands"`
}

// Command is a slash command that runs code.
type Command struct {
	Description string `json:"description,omitempty"`
	// Execute gets the arguments as the input's text. The host sends no prompt itself:
	// call [Host.Prompt] to start a turn.
	Execute func(ctx context.Context, in Input) error `json:"-"`
}

// Tools is the event of the transform that changes a directory's tools.
type Tools struct {
	// ByName begins with the host's own tools, but not those of MCP servers. A name
	// is what models call: 1 to 64 letters, digits, "_" and "-".
	ByName map[string]Tool `json:"tools"`
}

// Tool is a tool that models can call. The host assumes that a plugin's tool has
// effects, and never runs one of its calls twice.
type Tool struct {
	Description string `json:"description"`
	// Input and Output are JSON Schemas, which the host enforces. Empty means any.
	Input  json.RawMessage `json:"input,omitempty"`
	Output json.RawMessage `json:"output,omitempty"`
	// Permission is the action that rules know the tool by, if not its name.
	Permission string `json:"permission,omitempty"`
	// Execute is nil on the host's own tools. Setting it replaces one.
	Execute func(ctx context.Context, call ToolCall) (ToolResult, error) `json:"-"`
}

// ToolCall is one call of a [Tool].
type ToolCall struct {
	Call
	Input json.RawMessage `json:"input"`
	// Progress shows clients a JSON object while the call runs.
	Progress func(metadata json.RawMessage) `json:"-"`
}

// ToolResult is what a call returns. The model reads Content, or Output if there is
// no Content. It sees a "media" part that is an image or a PDF, and a note in place of any other.
type ToolResult struct {
	Output  json.RawMessage `json:"output,omitempty"`
	Content []Part          `json:"content,omitempty"`
	// Metadata is a JSON object for clients.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Agents is the event of the transform that changes a directory's agents.
type Agents struct {
	// Default must name an agent that is visible and is not a subagent.
	Default string `json:"default"`
	// ByID must keep "title" and "compaction".
	ByID map[string]Agent `json:"agents"`
}

// Agent is a system prompt, a model and permissions, under one name.
type Agent struct {
	// Name is the id if empty.
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Mode is "primary", "subagent" or "all". Empty means "all".
	Mode   string `json:"mode"`
	Hidden bool   `json:"hidden"`
	Color  string `json:"color,omitempty"`
	// System replaces the base prompt, unless it is empty.
	System string `json:"system,omitempty"`
	Model  Model  `json:"model,omitzero"`
	Steps  int    `json:"steps,omitempty"`
	// Permissions holds all the rules of an existing agent. For a new agent, they are
	// added after the host's defaults and the configured rules.
	Permissions []session.Rule `json:"permissions"`
}

// Settings is the event of the transform that changes a directory's settings.
// OpenCode has no such event.
type Settings struct {
	// NoAutoCompaction turns automatic compaction off for the directory's sessions.
	NoAutoCompaction bool `json:"noAutoCompaction"`
}

// RPC is a set of methods that clients call at POST /api/rpc/{id}/{method}.
type RPC struct {
	ID      string
	Methods map[string]Method
}

// Method is a method of an [RPC].
type Method struct {
	// Input and Output are JSON Schemas, which the host enforces. Empty means any.
	Input, Output json.RawMessage
	// Call's input and output may be nil. An [*Error] with a Type reaches the
	// client. Any other error is logged, and is "rpc.internal" to the client.
	Call func(ctx context.Context, input json.RawMessage) (json.RawMessage, error)
}
