package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

const (
	maxCalls = 128
	noIndex  = -1
)

// fragment is a streamed piece of a tool call. Servers leave out, repeat or reuse its
// index, id and name, so no one of them says which call it belongs to.
type fragment struct {
	index               int64
	id, name, arguments string
	native              string
}

func (f fragment) opensObject() bool { return strings.HasPrefix(strings.TrimSpace(f.arguments), "{") }

// call is a tool call that is still being streamed. It tracks the JSON nesting of its
// arguments, because their closing brace is the only end marker that every server sends.
type call struct {
	index     int64
	id, name  string
	arguments []byte
	native    string

	depth    int  // open braces
	quoted   bool // inside a string
	escaped  bool // after a backslash in a string
	complete bool // the arguments are a complete object
}

// write appends a piece of the arguments, and updates the nesting.
func (c *call) write(arguments string) {
	c.arguments = append(c.arguments, arguments...)
	for _, b := range []byte(arguments) {
		switch {
		case c.escaped:
			c.escaped = false
		case b == '"':
			c.quoted = !c.quoted
		case c.quoted:
			c.escaped = b == '\\'
		case b == '{':
			c.depth++
			c.complete = false
		case b == '}':
			c.depth--
			c.complete = c.depth == 0
		}
	}
}

// callSet puts fragments together into calls.
type callSet []*call

// add returns the number of bytes that f added to the calls.
func (s *callSet) add(f fragment) (int, error) {
	if f.id == "" && f.name == "" && f.arguments == "" && f.native == "" {
		return 0, nil
	}
	c := s.nearest(f)
	switch {
	case c == nil || c.precedes(f):
		c = &call{index: f.index}
		*s = append(*s, c)
	case !c.complete || !f.opensObject():
		// f continues c.
	case f.id != "" && f.id == c.id && f.arguments == string(c.arguments):
		return 0, nil // The whole call, sent once more.
	case f.name == "" && string(c.arguments) == "{}":
		c.arguments = nil // A placeholder before the real arguments.
	default: // A second object under the same labels is another call.
		c = &call{index: f.index, name: cmp.Or(f.name, c.name)}
		*s = append(*s, c)
	}
	if len(*s) > maxCalls {
		return 0, tooManyCalls()
	}
	labelBytes := len(c.id) + len(c.name) + len(c.native)
	c.native = cmp.Or(c.native, f.native)
	c.id = cmp.Or(c.id, f.id)
	if f.name != c.name {
		c.name = clip(c.name+f.name, maxLabel)
	}
	c.write(f.arguments)
	return len(c.id) + len(c.name) + len(c.native) - labelBytes + len(f.arguments), nil
}

func tooManyCalls() *Error {
	return permanent(FailureOutputLimit, "The model made more than %d tool calls in one reply", maxCalls)
}

// nearest returns the call that matches f best, by id and then by index. Of equals it returns the latest.
func (s callSet) nearest(f fragment) *call {
	var best *call
	bestFit := -1
	for _, c := range slices.Backward(s) {
		fit := 0
		if f.id != "" && f.id == c.id {
			fit += 2
		}
		if f.index != noIndex && f.index == c.index {
			fit++
		}
		if fit > bestFit {
			best = c
			bestFit = fit
		}
	}
	return best
}

// precedes reports whether f's id, index and name show that it begins a new call after c.
func (c *call) precedes(f fragment) bool {
	otherID := f.id != "" && c.id != "" && f.id != c.id
	otherIndex := f.index != noIndex && c.index != noIndex && f.index != c.index
	// Only a first fragment has no arguments, or their opening brace.
	first := f.arguments == "" || f.opensObject()
	switch {
	case f.name == "":
		if otherID && otherIndex {
			return true
		}
		return (otherID || otherIndex) && c.complete && first
	case otherIndex:
		return true
	case c.name == "":
		return otherID
	case f.name == c.name:
		return otherID && (first || c.complete)
	default:
		// A name may come in pieces, before any arguments.
		piece := len(c.arguments) == 0 && c.id != "" && !otherID
		return !piece
	}
}

// finish returns the calls, each with an id of its own.
func (s callSet) finish() []session.Call {
	var calls []session.Call
	for _, c := range s {
		if c.name == "" && len(c.arguments) == 0 {
			continue
		}
		id := c.id
		if blank(id) || slices.ContainsFunc(calls, func(other session.Call) bool { return other.ID == id }) {
			id = ids.New("call_")
		}
		calls = append(calls, session.Call{
			ID:        id,
			Tool:      c.name,
			Arguments: validText(string(c.arguments)),
			Native:    c.native,
		})
	}
	return calls
}

// finishBlocks is finish for a format in which empty arguments mean a call with no
// parameters, unless the reply was cut short in that call.
func (s callSet) finishBlocks(reason string) []session.Call {
	calls := s.finish()
	for i := range calls {
		complete := i < len(calls)-1 || finishOf(reason) == session.FinishStop
		if calls[i].Arguments == "" && complete {
			calls[i].Arguments = "{}"
		}
	}
	return calls
}
