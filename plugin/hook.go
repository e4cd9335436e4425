package plugin

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Hook is a callback for one kind of event. [On] makes one.
//
// Its context ends after 30 seconds. Its error is logged and the work goes on,
// except that an error of [ToolBefore] fails the call, and an error of a
// transform disables the plugin.
type Hook struct {
	// Name is the event's, such as "session.prompt".
	Name string
	// Provider, if set, limits the hook to events about that provider's models.
	Provider string
	Run      func(ctx context.Context, e Event) error
}

// Event is a pointer to the data that a hook sees and may change. In each event type,
// the embedded struct and the fields before the blank line are read-only.
type Event interface {
	// HookName returns the event's name. It depends only on the type, and works on nil.
	HookName() string
}

// On returns the hook that calls f for the events of its type.
func On[E Event](f func(ctx context.Context, e E) error) Hook {
	var none E
	return Hook{Name: none.HookName(), Run: func(ctx context.Context, e Event) error { return f(ctx, e.(E)) }}
}

// Model names a model of a provider.
type Model struct {
	ID         string `json:"id"`
	ProviderID string `json:"providerID"`
	Variant    string `json:"variant,omitempty"`
}

// Prompt is a user's text, with its attachments.
type Prompt struct {
	Text string `json:"text"`
	// Files need only a URI, which is file: or data:.
	Files  []session.File      `json:"files,omitempty"`
	Agents []AgentMention      `json:"agents,omitempty"`
	Skills []session.Reference `json:"skills,omitempty"`
}

// AgentMention is an agent that a prompt names.
type AgentMention struct {
	Name    string           `json:"name"`
	Mention *session.Mention `json:"mention,omitempty"`
}

// SessionFork comes before a session is forked.
type SessionFork struct {
	SessionID string `json:"sessionID"`
}

// SessionPrompt comes before a user's prompt is admitted.
type SessionPrompt struct {
	SessionID string `json:"sessionID"`
	MessageID string `json:"messageID"`

	Prompt   Prompt           `json:"prompt"`
	Metadata json.RawMessage  `json:"metadata,omitempty"`
	Delivery session.Delivery `json:"delivery"`
}

// Request identifies a model call. The events about one embed it.
type Request struct {
	SessionID string `json:"sessionID"`
	Agent     string `json:"agent"`
	Model     Model  `json:"model"`
	// Kind is "primary", "compaction" or "title".
	Kind string `json:"kind"`
}

// SessionContext comes before each attempt at a step. Changes apply only to that
// model call.
type SessionContext struct {
	Request

	// System holds text parts.
	System   []Part    `json:"system"`
	Messages []Message `json:"messages"`
	// Options are maxTokens, temperature, topP, topK, frequencyPenalty,
	// presencePenalty, seed and stop. Any other is sent as a field of the request.
	Options map[string]json.RawMessage `json:"options"`
	Tools   map[string]ToolSchema      `json:"tools"`
}

// Message is one message of the history that is sent to a model.
type Message struct {
	// ID is the id of the stored message. Leave it empty on a message that you add.
	ID string `json:"id,omitempty"`
	// Role is "user", "assistant" or "tool". A tool message holds the results of
	// the calls in the message before it.
	Role     string          `json:"role"`
	Content  []Part          `json:"content"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Part is a piece of a message, of a system prompt or of a tool's result.
type Part struct {
	// Type is "text", "reasoning", "media", "tool-call" or "tool-result".
	Type string `json:"type"`
	Text string `json:"text,omitempty"`

	MediaType string `json:"mediaType,omitempty"`
	Filename  string `json:"filename,omitempty"`
	Data      []byte `json:"data,omitempty"`

	// ID is the id of a tool call, and Name is the name of its tool.
	ID     string          `json:"id,omitempty"`
	Name   string          `json:"name,omitempty"`
	Input  json.RawMessage `json:"input,omitempty"`
	Result *PartResult     `json:"result,omitempty"`
}

// PartResult is a call's result as a model reads it.
type PartResult struct {
	// Type is "text" or "error".
	Type string `json:"type"`
	// Value is a string. A hook may put any JSON value there.
	Value any `json:"value"`
}

// ToolSchema describes a tool to a model.
type ToolSchema struct {
	Description string          `json:"description"`
	Input       json.RawMessage `json:"input"`
}

// SessionCompaction comes before a model is asked for a summary. Set Result to supply
// the summary, and skip the model call.
type SessionCompaction struct {
	SessionContext
	Result *Summary `json:"result,omitempty"`
}

// Summary replaces the earlier part of a conversation.
type Summary struct {
	Summary string `json:"summary"`
}

// SessionTitle comes before a model is asked for a title. Set Result to supply the
// title, and skip the model call.
type SessionTitle struct {
	SessionContext
	Result string `json:"result,omitempty"`
}

// ModelRequest comes before the HTTP request of any model call is built.
type ModelRequest struct {
	Request

	BaseURL string            `json:"baseURL,omitempty"`
	Headers map[string]string `json:"headers"`
	// HeaderTimeout bounds the wait for the response's headers. 0 means no bound.
	HeaderTimeout time.Duration `json:"-"`
}

// HTTPRequest comes before a model call's HTTP request is sent. That holds the provider's key.
// Use its GetBody to read the body without consuming it.
type HTTPRequest struct {
	Request

	HTTP *http.Request `json:"-"`
}

// HTTPResponse comes when the headers of the response have arrived. A hook that
// replaces the body must close the old one. The body may be read after the
// hook has returned, when the hook's context has ended.
type HTTPResponse struct {
	Request
	HTTP *http.Request `json:"-"`

	Response *http.Response `json:"-"`
}

// ProviderClient lets a plugin supply or wrap the client of a provider.
type ProviderClient struct {
	Request

	Transport http.RoundTripper `json:"-"`
}

// ModelClient follows [ProviderClient], for the client of one model.
type ModelClient ProviderClient

// SessionRetry comes after a failed attempt at a step or a compaction.
type SessionRetry struct {
	Request
	Error session.Failure `json:"error"`
	// Attempt is the number of the attempt that would follow.
	Attempt int `json:"attempt"`

	Decision RetryDecision `json:"decision"`
}

// RetryDecision says whether to try again, and after how many milliseconds.
type RetryDecision struct {
	Retry bool    `json:"retry"`
	Delay float64 `json:"delay,omitempty"`
}

// Call identifies a tool call. The events about one embed it.
type Call struct {
	SessionID string `json:"sessionID"`
	Agent     string `json:"agent"`
	MessageID string `json:"messageID"`
	ID        string `json:"id"`
}

// ToolBefore comes once before a call is checked against the permissions.
type ToolBefore struct {
	Call

	Tool  string          `json:"tool"`
	Input json.RawMessage `json:"input"`
}

// ToolAfter comes before a call's result is stored.
type ToolAfter struct {
	Call
	Tool  string          `json:"tool"`
	Input json.RawMessage `json:"input"`
	// Status is "completed" with a Result, or "error" with an Error.
	Status string `json:"status"`

	Result *ToolResult `json:"result,omitempty"`
	Error  *Error      `json:"error,omitempty"`
}

// PermissionEvaluate comes after the rules have decided on a permission that a call needs. A
// rule's denial is final, and no hook sees it.
type PermissionEvaluate struct {
	SessionID string           `json:"sessionID"`
	Agent     string           `json:"agent"`
	Action    string           `json:"action"`
	Resources []string         `json:"resources"`
	Source    PermissionSource `json:"source"`

	Effect session.Effect `json:"effect"`
	// Message tells the model the reason for a denial.
	Message string `json:"message,omitempty"`
}

// PermissionSource names the call that needs a permission. Its Type is "tool".
type PermissionSource struct {
	Type      string `json:"type"`
	MessageID string `json:"messageID"`
	ID        string `json:"id"`
}

// ShellCreate comes before the shell tool starts a command. A hook may change any field.
// If a person is asked about the command, the hook runs before that too. The call then
// fails unless both runs give the same command, directory, shell and variable names.
type ShellCreate struct {
	Command string `json:"command"`
	Cwd     string `json:"cwd"`
	// Timeout is in milliseconds. 0 means none.
	Timeout int64             `json:"timeout"`
	Shell   string            `json:"shell"`
	Env     map[string]string `json:"env"`
}
