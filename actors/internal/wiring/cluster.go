package wiring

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
func (p *Parts) openNode(cluster port.Cluster) (err error) {
	dir := filepath.Join(p.DataDir, clusterFolder)
	if cluster == nil {
		if _, err := os.Stat(dir); err == nil {
			return fmt.Errorf("%s belongs to a node of a cluster: start it as one, "+
				"reach the cluster with --server, or choose another folder with --data", p.DataDir)
		}
		p.Cluster = port.Single(p.Journal, p.feed.Publish)
		p.Snapshots = snapshot.NewStore(p.DataDir)
		return nil
	}
	var moveIn node.MoveIn
	p.Cluster, err = cluster.Open(port.Host{
		Dir:         dir,
		FS:          p.Services.FS,
		Single:      p.Journal,
		MovingIn:    moveIn.ShareSnapshots,
		WorkspaceOf: node.WorkspaceOf,
		Sessions:    dispatch.Receiver{Local: p.Supervisor, Memory: p.BytesInFlight},
		Feed:        &p.feed,
		Workload:    &p.workload,
		Logger:      p.Log,
	})
	if err != nil {
		return err
	}
	p.Snapshots = snapshot.NewSharedStore(p.DataDir, p.Cluster.Membership.ID())
	moveIn.Snapshots = p.Snapshots
	return nil
}

// buildNode fills in what openNode has handed to the cluster.
func (p *Parts) buildNode() {
	p.feed = node.Feed{Hub: &p.Hub, Mirror: p.Mirror, Releaser: p.releaser, Reclaim: p.Reclaim, Meter: p.Meter, Records: p.Records}
	p.workload = node.Workload{
		Supervisor: p.Supervisor,
		Keeper:     p.Processes,
		Workspaces: p.Workspaces,
		Inherited:  p.inherited(),
		SweepNow:   p.sweepNow,
		Open:       p.UntilClose,
		Undrained:  p.untilDrained,
		Log:        p.Log,
	}
}
