package config

import (
	"slices"
	"strings"
)

// refuseTwins fails if a key that was read is set twice. Letting either win
// would drop the other in silence, and it may hold the denials.
func (r *reader) refuseTwins(n *node) {
	for _, child := range n.children {
		if !child.read {
			continue
		}
		if child.twin != nil {
			r.fail(child.twin, "is already set on line %d; keep one", child.line)
		}
		r.refuseTwins(child)
	}
}

// renamedKeys maps OpenCode 1's keys to the ones that replace them.
var renamedKeys = map[string]string{
	"provider": "providers",
	"options":  "settings",
	"npm":      "package",
	"id":       "modelID",
}

// warnUnread warns of each outermost key under n that nothing has read.
func (r *reader) warnUnread(n *node) {
	for _, child := range n.children {
		if child.read {
			r.warnUnread(child)
		} else if key, ok := renamedKeys[child.key]; ok && slices.Contains(n.asked, key) {
			r.warn(child, "ignored: this is OpenCode 1's key; use %q, in OpenCode 2's form", key)
		} else if key := nearest(child.key, n.asked...); key != "" {
			r.warn(child, "ignored: did you mean %q?", key)
		} else {
			r.warn(child, "ignored: Troupe does not act on this key")
		}
	}
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// nearest returns the first candidate that differs from word only in case,
// separators and one slip of the finger, or "".
func nearest(word string, candidates ...string) string {
	word = separators.Replace(strings.ToLower(word))
	for _, candidate := range candidates {
		a, b := word, separators.Replace(strings.ToLower(candidate))
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
		if swapped || len(a) <= 1 && len(b) <= 1 {
			return candidate
		}
	}
	return ""
}
