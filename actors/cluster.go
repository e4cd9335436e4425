package actors

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/dispatch"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/supervise"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// clusterFolder is the node's part of the data folder.
const clusterFolder = "cluster"

// openNode makes the host a node of the cluster, or a cluster of one if there is none.
func (h *Host) openNode(cluster port.Cluster) (err error) {
	dir := filepath.Join(h.dataDir, clusterFolder)
	if cluster == nil {
		if _, err := os.Stat(dir); err == nil {
			return fmt.Errorf("%s belongs to a node of a cluster: start it as one, "+
				"reach the cluster with --server, or choose another folder with --data", h.dataDir)
		}
		h.cluster = port.Single(h.journal, h.publishLocal)
		h.snapshots = snapshot.NewStore(h.dataDir)
		return nil
	}
	h.cluster, err = cluster.Open(port.Host{
		Dir:      dir,
		FS:       h.services.FS,
		Single:   h.journal,
		MovingIn: h.snapshotSharer(),
		Sessions: dispatch.Receiver{Local: h.supervisor, Memory: h.bytesInFlight},
		Feed:     clusterFeed{h},
		Workload: workload{h},
		Logger:   h.log,
	})
	if err != nil {
		return err
	}
	h.snapshots = snapshot.NewSharedStore(h.dataDir, h.cluster.Membership.ID())
	return nil
}

// publishLocal takes a single node's events.
func (h *Host) publishLocal(events []session.Event, busy bool) {
	h.releaser.NoteEvents(events)
	h.hub.Publish(events, busy)
}

// clusterFeed takes the commits and the deltas of all of a cluster's nodes.
type clusterFeed struct{ host *Host }

func (f clusterFeed) Committed(change port.Change) {
	f.host.releaser.NoteChange(change)
	if store.IsBudgetStream(change.Stream) {
		f.host.budgets.DayBudgetChanged()
	}
	f.host.mirror.Committed(change)
}

func (f clusterFeed) Deltas(events []session.Event) { f.host.mirror.Deltas(events) }

// workload is the host's running work, as its cluster controls it.
type workload struct{ host *Host }

func (w workload) Lease(until time.Time) { w.host.processes.Lease(until) }

func (w workload) Sweep() { w.host.sweepNow.Raise() }

func (w workload) Reattach() bool { return w.host.inherited().Reattach(w.host.untilClose) }

func (w workload) Vacate(ctx context.Context) {
	h := w.host
	h.supervisor.Vacate(ctx, h.untilDrained)
	if err := h.inherited().End(); err != nil {
		h.log.Error("a command from before this node's restart has not ended", zap.Error(err))
	}
}

func (w workload) DrainProgress() port.DrainProgress { return w.host.supervisor.DrainProgress() }

func (w workload) Abandon() {
	h := w.host
	ctx, cancel := context.WithTimeout(h.untilDrained, supervise.KillTimeout)
	defer cancel()
	awaitSessions := h.supervisor.Abandon()
	err := h.processes.KillAll(ctx)
	stopped := err == nil && awaitSessions(ctx)
	if !stopped {
		h.log.Error("some work has not stopped, though its lease has lapsed", zap.Error(err))
	}
}

// snapshotSharer returns what makes the snapshots of a session that moves into the
// cluster readable by other nodes. It shares each directory's once.
func (h *Host) snapshotSharer() func(scopes []string) error {
	var shared sync.Map
	return func(scopes []string) error {
		dir := store.Directory(scopes)
		if _, seen := shared.LoadOrStore(dir, nil); seen {
			return nil
		}
		if at, err := workspace.Resolve(dir); err == nil && at.Git {
			return h.snapshots.Share(at.Root)
		}
		return nil
	}
}
