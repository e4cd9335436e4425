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

// Snapshot names the states of a workspace before and after a step's effects.
type Snapshot struct {
	// Root is the workspace. It is empty if another host took the snapshots.
	Root  string `json:"root,omitempty"`
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
	// Files lists what the step has changed, up to 1,000 paths.
	Files []string `json:"files,omitempty"`
	// Spans are the stretches in which the step's calls ran. What changed between
	// them, while it waited for an approval for instance, is not the step's work.
	Spans []Span `json:"spans,omitempty"`
}

// Span is a pair of snapshots. It has no End while its call runs, or if a crash
// has cut that short.
type Span struct {
	Start string `json:"start"`
	End   string `json:"end,omitempty"`
}

// Revert is a staged undo of a message and all that follow it.
type Revert struct {
	Message string `json:"message"`
	// Files shows what staging has done to the workspace, up to 48 KiB of it.
	Files []FileDiff `json:"files,omitempty"`
}

// FileChange takes a file from its content in one snapshot to that in another.
type FileChange struct {
	File string `json:"file"`
	From string `json:"from"`
	To   string `json:"to"`
}
