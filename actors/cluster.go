package actors

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/troupe/troupe/actors/internal/dispatch"
	"github.com/troupe/troupe/actors/internal/node"
	"github.com/troupe/troupe/internal/port"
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
		h.cluster = port.Single(h.journal, h.feed.Publish)
		h.snapshots = snapshot.NewStore(h.dataDir)
		return nil
	}
	var moveIn node.MoveIn
	h.cluster, err = cluster.Open(port.Host{
		Dir:         dir,
		FS:          h.services.FS,
		Single:      h.journal,
		MovingIn:    moveIn.ShareSnapshots,
		WorkspaceOf: node.WorkspaceOf,
		Sessions:    dispatch.Receiver{Local: h.supervisor, Memory: h.bytesInFlight},
		Feed:        &h.feed,
		Workload:    &h.workload,
		Logger:      h.log,
	})
	if err != nil {
		return err
	}
	h.snapshots = snapshot.NewSharedStore(h.dataDir, h.cluster.Membership.ID())
	moveIn.Snapshots = h.snapshots
	return nil
}

// buildNode fills in what openNode has handed to the cluster.
func (h *Host) buildNode() {
	h.feed = node.Feed{Hub: &h.hub, Mirror: h.mirror, Releaser: h.releaser, Reclaim: h.reclaim, Budgets: h.budgets, Records: h.records}
	h.workload = node.Workload{
		Supervisor: h.supervisor,
		Keeper:     h.processes,
		Workspaces: h.workspaces,
		Inherited:  h.inherited(),
		SweepNow:   h.sweepNow,
		Open:       h.untilClose,
		Undrained:  h.untilDrained,
		Log:        h.log,
	}
}
