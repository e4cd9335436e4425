package config

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
)

// A reader turns nodes into Go values. It records the first error instead of
// returning it, so that callers can read one key per line. Methods that take a
// destination leave it alone when the key is not set.
type reader struct {
	getenv func(string) string
	dir    string
	// guard is set for an untrusted workspace's file.
	guard ReadGuard
	// mayRead is the sandbox's check. It is nil for the host's config.
	mayRead safefile.Check
	// withholds, if set, reports whether the sandbox keeps a variable from the file.
	withholds func(name string) bool
	// literal leaves references as text.
	literal bool
	servers []string // the MCP servers whose tools rules may name

	err      error
	warnings []string
	secrets  secrets
	expanded int // bytes that references have added
}

func (r *reader) fail(n *node, format string, args ...any) {
	if r.err == nil {
		r.err = errors.New(n.sprintf(format, args...))
	}
}

func (r *reader) warn(n *node, format string, args ...any) {
	r.warnings = append(r.warnings, n.sprintf(format, args...))
}

// object returns n if it is an object, and otherwise nil.
func (r *reader) object(n *node) *node {
	if n != nil && !n.is(kindObject) {
		r.fail(n, "must be an object, in { }")
		return nil
	}
	return n
}

// members returns the members of an object whose keys the user chooses.
func (r *reader) members(n *node) []*node {
	if r.object(n) == nil {
		return nil
	}
	var set []*node
	for _, member := range n.children {
		member.read = true
		if !member.is(kindNull) {
			set = append(set, member)
		}
	}
	return set
}

func (r *reader) list(n *node) []*node {
	if n == nil {
		return nil
	}
	if !n.is(kindList) {
		r.fail(n, "must be a list, in [ ]")
		return nil
	}
	for _, item := range n.children {
		item.read = true
	}
	return n.children
}

// text reads a string. A variable that is not set counts as empty, with a warning.
func (r *reader) text(n *node, dst *string) {
	if n == nil {
		return
	}
	v := r.expand(n)
	if v.unset != "" {
		r.warn(n, "the variable %q is not set", v.unset)
	}
	*dst = v.text
}

// strictText reads a string that would be unsafe with a part missing, such as part
// of a permission rule. A reference that cannot be replaced is an error.
func (r *reader) strictText(n *node) string {
	v := r.expand(n)
	if v.unset != "" {
		r.fail(n, "the variable %q is not set", v.unset)
	}
	if v.withheld != "" {
		r.fail(n, "cannot replace %.80q: %s", v.withheld, Untrusted)
	}
	return v.text
}

// scalar returns the text of a number or a boolean, which may be written as a
// string so that it can hold a reference.
func (r *reader) scalar(n *node) string {
	if n.is(kindString) {
		return strings.TrimSpace(r.strictText(n))
	}
	return n.literal
}

func (r *reader) choice(n *node, dst *string, choices ...string) {
	if n == nil {
		return
	}
	*dst = r.scalar(n)
	if !slices.Contains(choices, *dst) {
		r.fail(n, "must be one of %s", strings.Join(choices, ", "))
	}
}

func (r *reader) boolean(n *node, dst *bool) {
	if n != nil {
		var s string
		r.choice(n, &s, "true", "false")
		*dst = s == "true"
	}
}

// isTrue reads a boolean that is false unless it is set.
func (r *reader) isTrue(n *node) bool {
	var v bool
	r.boolean(n, &v)
	return v
}

// value returns n as a value for encoding/json, with numbers as written.
func (r *reader) value(n *node) any {
	n.read = true
	switch n.kind {
	case kindObject:
		object := map[string]any{}
		for _, member := range n.children {
			object[member.key] = r.value(member)
		}
		return object
	case kindList:
		list := []any{}
		for _, item := range n.children {
			list = append(list, r.value(item))
		}
		return list
	case kindString:
		var s string
		r.text(n, &s)
		if n.bare && json.Valid([]byte(s)) {
			return json.RawMessage(s)
		}
		return s
	}
	return json.RawMessage(n.literal)
}
