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

// fragment is a piece of a call. Servers leave out, repeat or reuse each of
// its labels, so none of them alone says which call it belongs to.
type fragment struct {
	index               int64
	id, name, arguments string
	native              string
}

func (f fragment) opensObject() bool { return strings.HasPrefix(strings.TrimSpace(f.arguments), "{") }

// call is a call so far. It follows the nesting of its arguments, because
// their end is the one sign of a call's end that every server gives.
type call struct {
	index     int64
	id, name  string
	arguments []byte
	native    string

	depth                    int
	quoted, escaped, settled bool
}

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
			c.settled = false
		case b == '}':
			c.depth--
			c.settled = c.depth == 0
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
	case !c.settled || !f.opensObject():
	case f.id != "" && f.id == c.id && f.arguments == string(c.arguments):
		return 0, nil // The whole call, sent once more.
	case f.name == "" && string(c.arguments) == "{}":
		c.arguments = nil // A placeholder before the real arguments.
	default:
		c = &call{index: f.index, name: cmp.Or(f.name, c.name)}
		*s = append(*s, c)
	}
	if len(*s) > maxCalls {
		return 0, tooManyCalls()
	}
	labels := len(c.id) + len(c.name) + len(c.native)
	c.native = cmp.Or(c.native, f.native)
	if c.id = cmp.Or(c.id, f.id); f.name != c.name {
		c.name = clip(c.name+f.name, maxLabel)
	}
	c.write(f.arguments)
	return len(c.id) + len(c.name) + len(c.native) - labels + len(f.arguments), nil
}

func tooManyCalls() *Error {
	return permanent(FailureOutputLimit, "The model made more than %d tool calls in one reply", maxCalls)
}

// nearest returns the latest of the calls whose labels fit f best.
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
			best, bestFit = c, fit
		}
	}
	return best
}

// precedes reports whether f's labels show that it begins a call after c.
func (c *call) precedes(f fragment) bool {
	otherID := f.id != "" && c.id != "" && f.id != c.id
	otherIndex := f.index != noIndex && c.index != noIndex && f.index != c.index
	// Only a first fragment has no arguments, or their opening brace.
	first := f.arguments == "" || f.opensObject()
	switch {
	case f.name == "":
		return otherID && otherIndex || (otherID || otherIndex) && c.settled && first
	case otherIndex:
		return true
	case c.name == "":
		return otherID
	case f.name == c.name:
		return otherID && (first || c.settled)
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
		calls = append(calls, session.Call{ID: id, Tool: c.name, Arguments: validText(string(c.arguments)), Native: c.native})
	}
	return calls
}
