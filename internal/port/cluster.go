package port

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// Cluster is a way into a cluster.
type Cluster interface {
	// Open prepares a node, which does nothing until it is started.
	Open(Host) (Node, error)
}

// Host is what a cluster's node gets from the host that it serves.
type Host struct {
	// Dir is the node's own part of the data folder.
	Dir string
	// FS, if set, holds the node's copy of the log in place of the real file system.
	FS vfs.FS
	// Single holds what the data folder has stored outside any cluster.
	Single *persistence.Journal
	// MovingIn is told the lists of each stream that moves in from Single.
	MovingIn func(scopes []string) error
	// WorkspaceOf returns the managed workspace of the session that is in these lists, or "".
	WorkspaceOf func(scopes []string) string

	Sessions Sessions
	Feed     Feed
	Workload Workload
	Logger   *zap.Logger
}

// Sessions performs the operations that other nodes send.
type Sessions interface {
	// Perform is [SessionCall.Perform] for a call that has come from another node.
	Perform(ctx context.Context, session string, operation Operation, anywhere bool) (Result, error)
}

// Feed is told of every node's events. Each stream's calls come one at a time, in order.
type Feed interface {
	Committed(Change)
	// Deltas gets what an owner has given to [Broadcast.Deltas], once the commit before
	// them has come. It must not change the events.
	Deltas(events []session.Event)
}

// Change is a commit or an erasure.
type Change struct {
	persistence.Commit
	Erased bool
	// Scopes are the stream's lists before the change, if it was in any.
	Scopes []string
}

// Workload is a host's running sessions and their processes.
type Workload interface {
	// Lease says when the host's processes must be gone, unless it is called again.
	Lease(until time.Time)
	// Reattach wakes the sessions whose commands are still unclaimed after a restart, and
	// reports whether there were any. A node that is joining can reattach to none.
	Reattach() (found bool)
	// Vacate drains the sessions that are here, and releases them. It waits for
	// running tools until ctx ends, and then kills them.
	Vacate(ctx context.Context)
	DrainProgress() DrainProgress
	// Abandon stops all work at once and writes nothing, as a crash would.
	Abandon()
	// Sweep says that sessions may have lost their owner.
	Sweep()
}
