package session

// FileDiff is the change to one file of a workspace.
type FileDiff struct {
	// File is relative to the workspace's root.
	File string `json:"file"`
	// Status is "added", "deleted" or "modified".
	Status    string `json:"status"`
	Additions int    `json:"additions"`
	Deletions int    `json:"deletions"`
	// Patch is a unified diff. It is empty if it would be too large.
	Patch string `json:"patch"`
}
