package config

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/tailscale/hujson"
)

const (
	kindNull   hujson.Kind = 'n'
	kindString hujson.Kind = '"'
	kindObject hujson.Kind = '{'
	kindList   hujson.Kind = '['
)

// A node is a value of a config. It knows where it was written and whether
// anything has read it. A nil node is a key that is not set.
type node struct {
	file   string
	line   int
	parent *node
	key    string // in a list, the index
	// written is the key as the file spells it, if it was renamed from OpenCode 1's form.
	written string

	kind      hujson.Kind
	literal   string // a scalar's text, before substitution
	bare      bool   // written as a reference without quotes
	children  []*node
	byKey     map[string]*node
	duplicate *node // a later member of the same object with the same key

	read  bool
	asked []string // the keys that were looked up here
}

// get returns a member of an object and marks it as read. Null is the same as
// not set.
func (n *node) get(key string) *node {
	if n == nil {
		return nil
	}
	n.asked = append(n.asked, key)
	member := n.byKey[key]
	if member == nil {
		return nil
	}
	member.read = true
	if member.kind == kindNull {
		return nil
	}
	return member
}

// peek returns the value at a path of keys, or nil, and marks nothing as read.
func (n *node) peek(path ...string) *node {
	for _, key := range path {
		if n == nil {
			return nil
		}
		n = n.byKey[key]
	}
	if n.is(kindNull) {
		return nil
	}
	return n
}

// items returns the members of n, which may be nil, and marks nothing as read.
func (n *node) items() []*node {
	if n == nil {
		return nil
	}
	return n.children
}

// keyAsValue returns n's key as a string in n's place, so that it can hold references.
func (n *node) keyAsValue() *node {
	return &node{file: n.file, line: n.line, parent: n.parent, key: n.key, kind: kindString, literal: n.key}
}

// skip drops everything under n, so that none of it is reported as unread.
func (n *node) skip() {
	if n != nil {
		n.children = nil
		n.duplicate = nil
	}
}

func (n *node) is(kind hujson.Kind) bool { return n != nil && n.kind == kind }

func (n *node) add(member *node) {
	if n.byKey == nil {
		n.byKey = map[string]*node{}
	}
	n.byKey[member.key] = member
	n.children = append(n.children, member)
}

// appendedLists are the lists that merge joins. Replacing them would let one inline
// rule silently lift every denial in the file.
var appendedLists = []string{"permissions", "instructions"}

// merge lays the object over on top of the object n.
func (n *node) merge(over *node) {
	for _, member := range over.children {
		old := n.byKey[member.key]
		switch {
		case old == nil:
			n.add(member)
		case member.duplicate != nil:
			*old = *member // Keep the duplicate, so that it is reported.
		case old.duplicate != nil:
			// Likewise: merging must not hide the duplicate.
		case old.is(kindObject) && member.is(kindObject):
			old.merge(member)
		case old.is(kindList) && member.is(kindList) && slices.Contains(appendedLists, old.key):
			old.children = append(old.children, member.children...)
		default:
			*old = *member
		}
	}
}

// path returns the keys that lead to n, such as permissions[2].effect.
func (n *node) path() string {
	switch {
	case n.parent == nil:
		return ""
	case n.written != "":
		return joinKey(n.parent.path(), n.written)
	case n.parent.is(kindList):
		return n.parent.path() + "[" + n.key + "]"
	}
	return joinKey(n.parent.path(), n.key)
}

// sprintf returns a message about n that starts with its file, line and key.
func (n *node) sprintf(format string, args ...any) string {
	return n.place() + fmt.Sprintf(format, args...)
}

// place returns "file:line: key: ", the prefix of a message about n, or "" if n is not set.
func (n *node) place() string {
	if n == nil {
		return ""
	}
	return place(n.file, n.line, n.path())
}

func place(file string, line int, path string) string {
	if path == "" {
		return fmt.Sprintf("%s:%d: ", file, line)
	}
	return fmt.Sprintf("%s:%d: %s: ", file, line, path)
}

var plainKey = regexp.MustCompile(`^[\w$-]{1,80}$`)

func joinKey(path, key string) string {
	if !plainKey.MatchString(key) {
		key = fmt.Sprintf("%.80q", key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}
