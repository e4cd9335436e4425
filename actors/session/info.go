package session

import (
	"encoding/json"
	"time"
)

// Millis is a moment, in milliseconds since the Unix epoch. Zero means never.
type Millis int64

// Time returns m in the local time zone.
func (m Millis) Time() time.Time { return time.UnixMilli(int64(m)) }

// Info describes a session as it appears in lists.
type Info struct {
	ID string `json:"id"`
	Setup
	Usage Usage `json:"usage,omitzero"`
	// ErasedUsage is that of the session's deleted descendants, at any depth.
	ErasedUsage Usage `json:"erasedUsage,omitzero"`
	// Outcome is how the latest finished execution ended.
	Outcome Outcome `json:"outcome,omitempty"`

	Created Millis `json:"created"`
	Updated Millis `json:"updated"`
	// Busy and Idle are when an execution last started and last ended.
	Busy     Millis `json:"busy,omitempty"`
	Idle     Millis `json:"idle,omitempty"`
	Archived Millis `json:"archived,omitempty"`
	// Viewed is the latest Idle that a person has seen.
	Viewed Millis `json:"viewed,omitempty"`
	// Revert is set while one is staged.
	Revert *Revert `json:"revert,omitempty"`
	Remote Remote  `json:"remote,omitzero"`
}

// Setup is what a session is created with.
type Setup struct {
	// User is the id of the user whose session this is, for life. It is empty for the
	// holder of the host's password. Only the host sets it.
	User   string `json:"user,omitempty"`
	Parent string `json:"parent,omitempty"`
	// Depth counts the session's ancestors.
	Depth int   `json:"depth,omitempty"`
	Fork  *Fork `json:"fork,omitempty"`
	// Task is the task that the session, or its ancestor, was made for. Only the host sets it.
	Task TaskRef `json:"task,omitzero"`
	// Directory is the absolute path that the session's tools work in.
	Directory string `json:"directory"`
	// Project names the checkout that holds Directory, at Subpath.
	Project string `json:"project"`
	Subpath string `json:"subpath,omitempty"`
	Title   string `json:"title,omitempty"`
	// Agent and Model are zero when the session follows the host's defaults.
	Agent    string          `json:"agent,omitempty"`
	Model    ModelRef        `json:"model,omitzero"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Rules apply after the host's own.
	Rules []Rule `json:"rules,omitempty"`
}

// Fork says where a session's first messages were copied from.
type Fork struct {
	Session string `json:"session"`
	// Message is the last one that was copied, or with Before the first that was not.
	Message string `json:"message"`
	Before  bool   `json:"before,omitempty"`
	// Root is the managed workspace whose files the fork has a copy of, if any.
	Root string `json:"root,omitempty"`
}

// Location is a directory, with its place in a project.
type Location struct {
	Directory string `json:"directory"`
	Project   string `json:"project"`
	Subpath   string `json:"subpath,omitempty"`
}

// Instruction is a durable entry in a session's system prompt.
type Instruction struct {
	Key string `json:"key"`
	// Value is any JSON. The model sees a string as its text.
	Value json.RawMessage `json:"value,omitempty"`
}

// ModelRef names a model of a provider.
type ModelRef struct {
	Provider string `json:"provider"`
	ID       string `json:"id"`
	Variant  string `json:"variant,omitempty"`
}

// String returns the "provider/name" form that flags and config files use.
func (m ModelRef) String() string { return m.Provider + "/" + m.ID }

// Usage counts tokens and their cost. No token is counted in two fields.
type Usage struct {
	Input      int64 `json:"input,omitempty"`
	Output     int64 `json:"output,omitempty"`
	Reasoning  int64 `json:"reasoning,omitempty"`
	CacheRead  int64 `json:"cacheRead,omitempty"`
	CacheWrite int64 `json:"cacheWrite,omitempty"`
	// Cost is in US dollars.
	Cost float64 `json:"cost,omitempty"`
}

// Plus returns the sum of u and v.
func (u Usage) Plus(v Usage) Usage {
	return Usage{
		Input:      u.Input + v.Input,
		Output:     u.Output + v.Output,
		Reasoning:  u.Reasoning + v.Reasoning,
		CacheRead:  u.CacheRead + v.CacheRead,
		CacheWrite: u.CacheWrite + v.CacheWrite,
		Cost:       u.Cost + v.Cost,
	}
}

// Outcome is how an execution ended.
type Outcome string

// The outcomes of an execution.
const (
	Succeeded   Outcome = "succeeded"
	Failed      Outcome = "failed"
	Interrupted Outcome = "interrupted"
)
