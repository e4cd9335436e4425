package store

import (
	"strings"
)

// maxAncestors is far beyond the depth of any subagent. It ends a cycle of imported sessions.
const maxAncestors = 64

// Ancestors returns a session's parent, that one's parent, and so on. It reads only
// this machine's disk, and stops at a session that it cannot read.
func (s *Store) Ancestors(id string) (ancestors []string) {
	for range maxAncestors {
		id = s.parentOf(id)
		if id == "" {
			break
		}
		ancestors = append(ancestors, id)
	}
	return ancestors
}

// parentOf reads the session's lists, which every node has. Its events may have to be fetched.
func (s *Store) parentOf(id string) string {
	for _, scope := range s.journal.Scopes(id) {
		if parent, ok := strings.CutPrefix(scope, ChildrenOf("")); ok {
			return parent
		}
	}
	return ""
}
