package actors

import (
	"github.com/troupe/troupe/actors/internal/reclaim"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/internal/workspace/managed"
)

// Workspaces returns the host's managed workspaces.
func (h *Host) Workspaces() *managed.Manager { return h.workspaces }

// buildWorkspaces builds the manager of the workspaces that the host owns.
func (h *Host) buildWorkspaces() {
	h.reclaim = reclaim.New(reclaim.Options{DataDir: h.dataDir, Store: h.store, Snapshots: h.snapshots, Clock: h.clock, Log: h.log})
	h.workspaces = managed.New(managed.Options{
		DataDir: h.dataDir, Config: h.config, Node: h.cluster, Clock: h.clock, Log: h.log,
		Records: h.records, Checkpoints: h.checkpoints, Snapshots: h.snapshots, FreeBytes: h.journal.FreeBytes,
		Executor: h.processes, Sandboxes: h.offer.Sandboxes,
		Sessions: upkeep.Projects{Store: h.store, Host: h, Needed: h.reclaim.Needed, Passive: h.passive},
	})
	h.reclaim.Workspaces = h.workspaces
}
