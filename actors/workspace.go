package actors

import (
	"github.com/troupe/troupe/internal/workspace/managed"
)

// Workspaces returns the host's managed workspaces.
func (h *Host) Workspaces() *managed.Manager { return h.parts.Workspaces }
