// Package protocol holds the Go types of Troupe's HTTP API: OpenCode 2's shapes,
// and those of the routes under /api/troupe/.
//
// It guarantees that each type's JSON form is its wire form, and that it imports
// only package session and the standard library. A field that is neither
// omitempty nor omitzero is always sent, and required in a request. Callers must
// ignore what they do not know: later releases add fields, events and kinds of message.
package protocol

const (
	// Version is the OpenCode release whose protocol this is.
	Version = "2.2.5"
	// User is the user name of Basic authentication.
	User = "opencode"
	// DrainingHeader is on the errors of a host that is shutting down.
	DrainingHeader = "Troupe-Draining"
	// DrainingComment is the last line of the event streams that a shutdown ends.
	DrainingComment = "draining"
)

// Data is the envelope of most replies.
type Data[T any] struct {
	Data T `json:"data"`
}

// Located is the envelope of a reply about a location.
type Located[T any] struct {
	Location Location `json:"location"`
	Data     T        `json:"data"`
}

// Page is one page of a list.
type Page[T any] struct {
	Data   []T     `json:"data"`
	Cursor Cursors `json:"cursor"`
}

// Cursors lead to a page's neighbours. They are nil only on an empty page.
type Cursors struct {
	Previous *string `json:"previous"`
	Next     *string `json:"next"`
}

// Health is the reply of /healthz and /readyz.
type Health struct {
	Status string `json:"status"`
}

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

// Location names a working directory on the server.
type Location struct {
	Directory string `json:"directory"`
}

// LocationInfo is the reply of /api/location.
type LocationInfo struct {
	Directory string  `json:"directory"`
	Project   Project `json:"project"`
}

// Project is the checkout around a location.
type Project struct {
	ID        string `json:"id"`
	Directory string `json:"directory"`
	Canonical string `json:"canonical"`
}
