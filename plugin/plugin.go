// Package plugin is what a plugin sees of a Troupe host. A program that embeds
// the host passes its plugins in actors.Options.Plugins.
//
// The host sets a plugin up once for each directory that sessions work in, and for each
// user who works there. A setup sees only that user's sessions, events and storage. The host
// guarantees that callbacks of one name run one after another in the order of
// the plugins, that a panic in one is an error of that callback alone, and that
// whatever a plugin has registered or started ends when it is unloaded.
//
// A plugin's callbacks must be safe to run for several sessions at once, must not
// keep an event after they return, and must return soon after their context ends,
// because a cancel waits for them.
//
// The JSON names of all fields are those of OpenCode's plugin API.
package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"os"

	"github.com/troupe/troupe/actors/session"
)

// Plugin extends a host.
type Plugin struct {
	// ID is unique among a directory's plugins.
	ID string
	// Setup registers what the plugin offers, and has 30 seconds to return. ctx
	// ends when the plugin is unloaded, or its setup fails. Setup runs for each
	// directory and user, and again if the plugin is reloaded or restored, perhaps before
	// the earlier clean-up has finished.
	Setup func(ctx context.Context, h Host) error
}

// Host is the host, as one setup of a plugin sees it. It is safe for concurrent
// use. Later releases may add methods, so a fake should embed it.
type Host interface {
	Location() Location
	// Options is the JSON object that the config gives the plugin, or "{}".
	Options() json.RawMessage

	// Register adds a hook or a transform. An unknown hook name gets a
	// warning. dispose may be called any number of times, or never.
	Register(hook Hook) (dispose func())
	// Serve offers an RPC, unless its id is taken or a schema is malformed.
	Serve(rpc RPC) (dispose func(), err error)
	// Emit sends clients the event "rpc.<rpc>.<event>". data is a JSON object.
	Emit(rpc, event string, data json.RawMessage) error
	// Reload runs the directory's transforms again, and returns when they are done.
	// A transform must not call it.
	Reload(ctx context.Context)
	// Defer adds a clean-up. Clean-ups run last to first, after Setup's context has ended.
	Defer(cleanup func())

	Storage() Storage
	// Session describes a session. Its Parent is set if it is a subagent's.
	Session(ctx context.Context, id string) (session.Info, error)
	// Prompt admits an input, and returns once that is on disk. It waits for the
	// directory's plugins to load, so Setup must not wait for it.
	Prompt(ctx context.Context, in Input) (session.Item, error)
	// Events returns the events of the user's sessions in the directory, from this call on,
	// until ctx ends or the plugin is unloaded. An error is the last value.
	Events(ctx context.Context) iter.Seq2[session.Event, error]
	// API reaches the host's own HTTP API, event streams included, with no network
	// and no password, but with the rights of the user. Only a URL's path and query count, and the
	// location defaults to the plugin's. It fails in a program that embeds the host without a server.
	API() http.RoundTripper

	// Start runs a program. It ends, with its descendants, when the plugin's
	// clean-ups are done, and never outlives the host, even after a crash.
	Start(p Program) (Process, error)

	// Log writes to the host's log.
	Log() *slog.Logger
	// Warn logs a message, and shows it to the user.
	Warn(message string)
	// Fail reports that the plugin has died. It is unloaded, and is listed as
	// failed with err until its source or its options change. If err wraps
	// [ErrCrashed], it is set up again.
	Fail(err error)
}

// Location is the directory that a plugin is set up for, and the user whom it serves there.
type Location struct {
	Directory string `json:"directory"`
	// Project is the id of the checkout that holds Directory.
	Project string `json:"projectID"`
	// Worktree is that checkout's root, or Directory if it is in none.
	Worktree string `json:"worktree"`
	// User is the user's id, as in [session.Setup]. It is empty for the holder of the host's password.
	User string `json:"user,omitempty"`
}

// Input is a prompt for a session's inbox.
type Input struct {
	SessionID string `json:"sessionID"`
	// ID begins with "msg_". Choose one to make the input safe to send again.
	ID string `json:"id,omitempty"`
	Prompt
	// Metadata is a JSON object that the host stores and does not read.
	Metadata json.RawMessage `json:"metadata,omitempty"`
	// Delivery is [session.Steer] if empty.
	Delivery session.Delivery `json:"delivery,omitempty"`
	// Synthetic marks text that no user has typed. [SessionPrompt] does not see it.
	Synthetic bool `json:"-"`
	// AdmitOnly puts the input in the inbox without waking the session.
	AdmitOnly bool `json:"-"`
}

// Storage holds a plugin's JSON values in the host's journal. All setups of one
// plugin id for one user share them. A write returns once it is on disk.
type Storage interface {
	// Get returns nil if there is no such key.
	Get(key string) (json.RawMessage, error)
	Set(key string, value json.RawMessage) error
	Remove(key string) error
	// Scan returns the entries whose keys have the prefix, in key order. It starts behind
	// the key after. A limit of 0 means all.
	Scan(prefix, after string, limit int) ([]Entry, error)
}

// Entry is a stored value.
type Entry struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

// Program is a program to start. It has no terminal.
type Program struct {
	Argv []string
	// Dir is the plugin's directory if empty.
	Dir string
	// Env is added to the host's environment, from which the host's secrets and the
	// providers' keys have been removed.
	Env []string
	// Output gets stdout and stderr, and must not block. nil discards them.
	Output io.Writer
	// Stdin replaces /dev/null. If Stdout is set, Output gets only stderr.
	// Close your copies once Start has returned.
	Stdin, Stdout *os.File
	// Shared keeps the program for other setups to use, until the host closes or the user is removed.
	Shared bool
}

// Process is a started program.
type Process interface {
	// Wait returns the exit code, which is 128+n for signal n. If ctx ends first,
	// the program runs on, and Output is no longer written.
	Wait(ctx context.Context) (int, error)
	// Stop ends the program and its descendants, and returns when they are gone.
	Stop()
}

// Error is a failure with details. A tool, a [ToolBefore] hook or an RPC method
// may return it.
type Error struct {
	// Type and Data are for RPCs. The host's own types begin with "rpc.".
	Type    string          `json:"type,omitempty"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
	// Metadata is a JSON object that is kept with a failed tool call.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// ErrInDoubt, in a tool's error, says that the call may or may not have happened.
var ErrInDoubt = errors.New("the call may have happened")

// ErrCrashed, in the error of a setup or of [Host.Fail], says that the plugin has lost
// something that a new setup can bring back, such as a process. The host sets it up
// again after 250 ms, and doubles the pause up to a minute while it keeps failing.
var ErrCrashed = errors.New("the plugin has crashed")
