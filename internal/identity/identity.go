// Package identity says who has asked for an operation.
//
// The code that first takes a request puts its [Caller] in the context. From there
// it goes with every operation on a session, also to another node.
package identity

import (
	"cmp"
	"context"
)

// Kind is a kind of caller. Its values are part of the protocol between nodes.
type Kind string

// The kinds of caller.
const (
	// Program is the program that embeds the host, and the default.
	Program Kind = ""
	// Client is a client of the HTTP API.
	Client Kind = "client"
	// Viewer is a person on a relay.
	Viewer Kind = "viewer"
	// Plugin is a plugin, in a hook or in one of its commands.
	Plugin Kind = "plugin"
	// Session is a session's own work, such as a parent that starts a subagent.
	Session Kind = "session"
	// Host is the host's upkeep, such as a timer, the sweep or retention.
	Host Kind = "host"
)

// BuiltIn is the id of the user who holds the host's password. That user is an admin, and
// owns all that names no owner.
const BuiltIn = "admin"

// OnRelay stands in the journal for whoever has acted through the host's relay. No user has that id.
const OnRelay = "(relay)"

// Caller is who has asked for an operation.
type Caller struct {
	Kind Kind `json:"kind,omitempty"`
	// User is the id of the user who has asked, or on whose behalf the work runs. It is empty
	// for the host itself and for the embedding program.
	User string `json:"user,omitempty"`
	// Admin says that User had that role when the request arrived.
	Admin bool `json:"admin,omitempty"`
	// Session is the session whose work has made the call, if any.
	Session string `json:"session,omitempty"`
	// Command is the prompt id of that session's slash command, if a plugin makes the
	// call while it runs the command.
	Command string `json:"command,omitempty"`
}

// Member reports whether the caller is confined to what they own.
func (c Caller) Member() bool { return !c.Admin && c.Owner() != "" }

// Owner returns the owner of what the caller makes. It is empty for [BuiltIn].
func (c Caller) Owner() string {
	if c.User == BuiltIn {
		return ""
	}
	return c.User
}

// Sees reports whether the caller may know of, and act on, what belongs to owner.
func (c Caller) Sees(owner string) bool { return !c.Member() || c.User == owner }

// Person returns the user whom the journal names for the caller's acts. It is empty for
// what a session, the host or the embedding program does by itself.
func (c Caller) Person() string {
	switch c.Kind {
	case Session, Host:
		return ""
	case Viewer:
		return OnRelay
	}
	return c.User
}

// Stored returns the caller as a record keeps it, which is without a role that may be withdrawn.
func (c Caller) Stored() Caller {
	c.Admin = false
	return c
}

// UserOf returns the id of the user whom an owner stands for.
func UserOf(owner string) string { return cmp.Or(owner, BuiltIn) }

// CommandIn returns the id of the slash command that makes the call, if the command
// runs in the given session, and "" otherwise.
func (c Caller) CommandIn(session string) string {
	if c.Session != session {
		return ""
	}
	return c.Command
}

type contextKey struct{}

// With returns a context whose operations are asked for by c.
func With(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// From returns the caller that [With] has put in ctx, or the embedding program.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(contextKey{}).(Caller)
	return c
}
