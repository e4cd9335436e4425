package store

import (
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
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

func (s *Store) parentOf(id string) string {
	node, inCluster := s.journal.(port.Node)
	if !inCluster {
		created, _ := eventAt[session.Created](s, id, 0)
		return created.Data.Parent
	}
	// A node knows the lists of every session, but may have to fetch its events.
	for _, scope := range node.Scopes(id) {
		if parent, ok := strings.CutPrefix(scope, ChildrenOf("")); ok {
			return parent
		}
	}
	return ""
}
