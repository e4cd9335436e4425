package actors

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// clusterFolder is the node's part of the data folder.
const clusterFolder = "cluster"

// member is a host as its node sees it.
type member struct {
	host *Host
	mirror
	shared sync.Map // the directories whose snapshots have moved in
}

// openStorage returns what holds the sessions: the data folder's own journal, or
// the cluster's.
func (h *Host) openStorage(dataDir string, cluster port.Cluster) (_ store.Journal, err error) {
	dir := filepath.Join(dataDir, clusterFolder)
	if cluster == nil {
		if _, err := os.Stat(dir); err == nil {
			return nil, fmt.Errorf("%s belongs to a node of a cluster: start it as one, reach the cluster with --server, or choose another folder with --data", dataDir)
		}
		h.snapshots = snapshot.NewStore(dataDir)
		return h.journal, nil
	}
	h.node, err = cluster.Open(port.Site{Dir: dir, Single: h.journal, Host: &member{host: h, mirror: mirror{host: h}}, Logger: h.log})
	if err != nil {
		return nil, err
	}
	h.snapshots = snapshot.NewSharedStore(dataDir, h.node.ID())
	return h.node, nil
}

// Node is for Troupe's own server, which alone can name its argument. It is nil
// outside a cluster.
func (h *Host) Node(port.Key) port.Node { return h.node }

// address returns the host's in its cluster, or "".
func (h *Host) address() string {
	if h.node == nil {
		return ""
	}
	return h.node.Address()
}

// Alone runs work until the host closes. In a cluster, only one of the nodes that
// ask for a role has its work running. It is for Troupe's own server.
func (h *Host) Alone(_ port.Key, role string, work func(context.Context) error) error {
	if h.node == nil {
		return work(h.life)
	}
	return h.node.Lead(h.life, role, work)
}

// Failed delivers the reason if the host can never join its cluster, or has to
// leave it. Close the host then.
func (h *Host) Failed() <-chan error {
	if h.node == nil {
		return nil
	}
	return h.node.Failed()
}

func (m *member) Lease(until time.Time) { m.host.processes.Lease(until) }

func (m *member) Sweep() { m.host.resweep.Raise() }

func (m *member) Vacate(ctx context.Context) {
	h := m.host
	h.vacating.Add(1)
	defer h.vacating.Add(-1)
	if !h.emptyShards(drainShard{})(ctx) && !h.closed() {
		h.overdue.Store(true)
		h.emptyShards(drainShard{})(h.afterlife)
	}
	if !h.closed() {
		h.overdue.Store(false)
	}
}

func (m *member) DrainProgress() port.DrainProgress { return m.host.drainReport.progress() }

func (m *member) Abandon() {
	h := m.host
	ctx, giveUp := context.WithTimeout(h.afterlife, killPatience)
	defer giveUp()
	h.noteKilled(h.drainReport.takeAwaited())
	empty := h.emptyShards(drainShard{abandon: true})
	if err := h.processes.KillAll(ctx); err != nil || !empty(ctx) {
		h.log.Error("some work has not stopped, though its lease has lapsed", zap.Error(err))
	}
}

func (m *member) MovingIn(scopes []string) error {
	dir := store.Directory(scopes)
	if _, seen := m.shared.LoadOrStore(dir, nil); seen {
		return nil
	}
	if at, err := workspace.Resolve(dir); err == nil && at.Git {
		return m.host.snapshots.Share(at.Root)
	}
	return nil
}
