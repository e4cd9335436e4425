package actors

import "github.com/troupe/troupe/internal/workspace/managed"

// Workspaces returns the host's managed workspaces.
func (h *Host) Workspaces() *managed.Manager { return h.workspaces }

// buildWorkspaces builds the manager of the workspaces that the host owns.
func (h *Host) buildWorkspaces() { h.workspaces = &managed.Manager{} }
