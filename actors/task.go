package actors

import "github.com/troupe/troupe/actors/internal/task"

// Tasks returns the host's tasks and batches.
func (h *Host) Tasks() *task.Service { return &h.tasks }

func (h *Host) buildTasks() {
	h.tasks.Open(task.Options{
		Family: h.family, Config: h.config, Offer: h.offer, Records: h.records, Node: h.cluster, Passive: h.passive,
		Workspaces: h.workspaces, Changes: h.Changes, Redact: h.secrets.Redact, Announce: h.services.AnnounceTask,
	})
}
