package node

import (
	"sync"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// MoveIn prepares a single host's sessions for the cluster that they move into.
type MoveIn struct {
	Snapshots *snapshot.Store

	shared sync.Map
}

// ShareSnapshots makes the snapshots of the session that is in these lists readable by other
// nodes. It shares each directory's once.
func (m *MoveIn) ShareSnapshots(scopes []string) error {
	dir := store.Directory(scopes)
	if _, seen := m.shared.LoadOrStore(dir, nil); seen {
		return nil
	}
	if at, err := workspace.Resolve(dir); err == nil && at.Git {
		return m.Snapshots.Share(at.Root)
	}
	return nil
}
