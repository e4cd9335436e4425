package actors

import "github.com/troupe/troupe/actors/internal/task"

// Tasks returns the host's tasks and batches.
func (h *Host) Tasks() *task.Service { return &h.parts.Tasks }
