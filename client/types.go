// Code generated from internal/front/protocol by "go test ./client -run Types -update". DO NOT EDIT.

package client

import (
	"encoding/json"

	"github.com/troupe/troupe/actors/session"
)

// ServerInfo is the reply of /api/info.
type ServerInfo struct {
	Version  string   `json:"version"`
	PID      int      `json:"pid"`
	Hostname string   `json:"hostname,omitempty"`
	URLs     []string `json:"urls"`
	Paths    Paths    `json:"paths"`
}

// Paths names folders on the server.
type Paths struct {
	Tmp string `json:"tmp"`
}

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

// SessionTime holds a session's timestamps.
type SessionTime struct {
	Created  session.Millis `json:"created"`
	Updated  session.Millis `json:"updated"`
	Busy     session.Millis `json:"busy,omitempty"`
	Idle     session.Millis `json:"idle,omitempty"`
	Viewed   session.Millis `json:"viewed,omitempty"`
	Archived session.Millis `json:"archived,omitempty"`
}

// Revert is a staged undo of a message and all that follow it.
type Revert struct {
	MessageID string             `json:"messageID"`
	Files     []session.FileDiff `json:"files"`
}

// Location names a working directory on the server.
type Location struct {
	Directory string `json:"directory"`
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

// Message is one entry of a transcript. Its Type says which fields are set.
type Message struct {
	ID   string              `json:"id"`
	Type session.MessageKind `json:"type"`
	Time MessageTime         `json:"time"`

	// Text is set on user, synthetic and system messages, even if it is empty.
	Text        *string         `json:"text,omitempty"`
	Files       []File          `json:"files,omitempty"`
	Agents      []NamedAgent    `json:"agents,omitempty"`
	Skills      []NamedSkill    `json:"skills,omitempty"`
	Description string          `json:"description,omitempty"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`

	// The fields from Agent to Retry are set on assistant messages. Compactions and agent or model
	// switches set some of them too.
	Agent     string         `json:"agent,omitempty"`
	Model     Model          `json:"model,omitzero"`
	Content   []Part         `json:"content,omitzero"`
	Snapshot  *Snapshot      `json:"snapshot,omitempty"`
	Finish    session.Finish `json:"finish,omitempty"`
	RawFinish string         `json:"rawFinish,omitempty"`
	Cost      *float64       `json:"cost,omitempty"`
	Tokens    *Tokens        `json:"tokens,omitempty"`
	Retry     *Retry         `json:"retry,omitempty"`

	// Status, Reason and Summary are set on compactions. Reason is "auto" or "manual".
	Status  string  `json:"status,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Summary *string `json:"summary,omitempty"`

	// Place is the destination of a move.
	Place
	// Previous is what a switch has replaced: an agent's id, a [Model] or a [Place].
	Previous json.RawMessage `json:"previous,omitempty"`

	// Outcome is set on idle messages.
	Outcome session.Outcome `json:"outcome,omitempty"`
	Error   *Failure        `json:"error,omitempty"`
}

// MessageTime holds a message's timestamps.
type MessageTime struct {
	Created   session.Millis `json:"created"`
	Streamed  session.Millis `json:"streamed,omitempty"`
	Completed session.Millis `json:"completed,omitempty"`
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

// NamedSkill is an attached skill with its content.
type NamedSkill struct {
	PromptSkill
	Name string `json:"name"`
	Text string `json:"text,omitempty"`
}

// Part is a piece of an assistant message.
type Part struct {
	Type session.PartKind `json:"type"`
	// Text is set on text and reasoning, even if it is empty.
	Text *string `json:"text,omitempty"`
	// Native is the provider's own data, which is sent back to it with the part.
	Native json.RawMessage `json:"native,omitempty"`

	// The fields down to State are set on tool parts.
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Executed says that the provider ran the tool itself. On Troupe it is always false.
	Executed *bool      `json:"executed,omitempty"`
	State    *ToolState `json:"state,omitempty"`

	Time PartTime `json:"time,omitzero"`
}

// ToolState is the state of a tool call.
type ToolState struct {
	Status   string          `json:"status"`
	Input    json.RawMessage `json:"input"`
	Content  []ToolContent   `json:"content,omitempty"`
	Error    *Failure        `json:"error,omitempty"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// ToolContent is a block of a tool's output.
type ToolContent struct {
	// Type is "text", or "file" for a link, which has the fields from URI on.
	Type string  `json:"type"`
	Text *string `json:"text,omitempty"`
	URI  string  `json:"uri,omitempty"`
	MIME string  `json:"mime,omitempty"`
	Name string  `json:"name,omitempty"`
}

// Failure says why a tool call, a step or an execution failed.
type Failure struct {
	Type         string          `json:"type"`
	Message      string          `json:"message"`
	Status       int             `json:"status,omitempty"`
	Response     FailureResponse `json:"response,omitzero"`
	RetryAfterMs int64           `json:"retryAfterMs,omitempty"`
}

// FailureResponse is what a provider answered.
type FailureResponse struct {
	Body string `json:"body"`
}

// PartTime holds the timestamps of a reasoning or tool part.
type PartTime struct {
	Created   session.Millis `json:"created"`
	Completed session.Millis `json:"completed,omitempty"`
}

// Snapshot names the snapshots from before and after a step, and the files that differ.
type Snapshot struct {
	Start string   `json:"start,omitempty"`
	End   string   `json:"end,omitempty"`
	Files []string `json:"files"`
}

// Retry says when a step is tried again, and why.
type Retry struct {
	Attempt int            `json:"attempt"`
	At      session.Millis `json:"at"`
	Error   *Failure       `json:"error,omitempty"`
}

// Place is a directory in a project.
type Place struct {
	Location  Location `json:"location,omitzero"`
	ProjectID string   `json:"projectID,omitempty"`
	Subpath   string   `json:"subpath,omitempty"`
}

// The statuses of a call.
const (
	ToolRunning   = "running"
	ToolCompleted = "completed"
	ToolError     = "error"
)

// LogEntry is a frame of /api/troupe/session/{id}/log: a [session.Event], or
// else of type EventLogSynced, with only the last Seq.
type LogEntry struct {
	Seq  uint64         `json:"seq"`
	Time session.Millis `json:"time,omitempty"`
	// Type is the [session.Data]'s EventType, and Data its JSON.
	Type string          `json:"type"`
	Data json.RawMessage `json:"data,omitempty"`
}

// Me is the user who has asked.
type Me struct {
	UserInfo
	// Token is the one in use. It is nil for the password.
	Token *Token `json:"token,omitempty"`
}

// UserInfo is a user of a host, with the host's defaults applied.
type UserInfo struct {
	// ID is the name, or "name~2" and so on for its later holders.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Role is "member" or "admin".
	Role    string         `json:"role"`
	Created session.Millis `json:"created,omitempty"`
	Removed session.Millis `json:"removed,omitempty"`
	// Stopping and Erasing say that a removal is still under way, and Erased that the user's data is gone.
	Stopping bool `json:"stopping,omitempty"`
	Erasing  bool `json:"erasing,omitempty"`
	Erased   bool `json:"erased,omitempty"`
	// Directories are where a member may work, besides managed workspaces.
	Directories []string `json:"directories"`
	// HostKeys says whether the user's work may use the host's keys.
	HostKeys bool       `json:"hostKeys"`
	Limits   UserLimits `json:"limits"`
	// Defaults names the settings that follow the host's config, as [UserChange.Reset] does.
	Defaults []string `json:"defaults"`
	// Issuer and Subject name the OIDC account that signs in as the user.
	Issuer  string `json:"issuer,omitempty"`
	Subject string `json:"subject,omitempty"`
}

// UserLimits bound what one user may use. Zero is no limit. A change leaves nil fields as they are.
type UserLimits struct {
	Day   *session.Budget `json:"day,omitempty"`
	Month *session.Budget `json:"month,omitempty"`
	// Running is how many sessions may run at once.
	Running   *int   `json:"running,omitempty"`
	DiskBytes *int64 `json:"diskBytes,omitempty"`
}

// Token describes one of a user's tokens.
type Token struct {
	ID string `json:"id"`
	// Token is the secret. Only the answer that makes the token has it.
	Token   string         `json:"token,omitempty"`
	Label   string         `json:"label"`
	Created session.Millis `json:"created"`
	Expires session.Millis `json:"expires,omitempty"`
	// Parent is the id of the token that has made this one, and that it ends with.
	Parent string `json:"parent,omitempty"`
	// Kind says which way of signing in has made the token, if any has.
	Kind string `json:"kind,omitempty"`
}

// NewUser adds a user, who is a member unless the role says otherwise.
type NewUser struct {
	Name string `json:"name"`
	UserChange
}

// UserChange changes a user's settings. What it leaves out stays as it is.
type UserChange struct {
	Role string `json:"role,omitempty"`
	// Directories replaces the user's own grants. Grant adds to them, and Withdraw takes away.
	Directories []string   `json:"directories,omitzero"`
	Grant       []string   `json:"grant,omitempty"`
	Withdraw    []string   `json:"withdraw,omitempty"`
	HostKeys    *bool      `json:"hostKeys,omitempty"`
	Limits      UserLimits `json:"limits,omitzero"`
	// Reset returns settings to the host's defaults: "hostKeys", "day", "month", "running" or "diskBytes".
	Reset []string `json:"reset,omitempty"`
}

// NewToken asks for a token. Without an expiry it lasts until it is revoked.
type NewToken struct {
	Label string `json:"label,omitempty"`
	// Expires is a time, and ExpiresIn a number of seconds from now. At most one may be set.
	Expires   *session.Millis `json:"expires,omitempty"`
	ExpiresIn *int64          `json:"expiresIn,omitempty"`
}

// TotalledSession is a session with what it has used together with its subagents, at any depth.
type TotalledSession struct {
	Session
	// User is empty for a session of the built-in admin.
	User  string        `json:"user,omitempty"`
	Total session.Usage `json:"total"`
}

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
