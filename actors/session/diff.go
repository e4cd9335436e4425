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

// Changes is what a session and its subagents have done to a workspace, over all turns.
type Changes struct {
	// Files has each changed file once, sorted. If patches were asked for, their
	// concatenation is one that "git apply" takes.
	Files []FileDiff `json:"files"`
	// Omitted names the changes that Files lacks, and the files whose patches it lacks.
	Omitted []Unrestored `json:"omitted,omitempty"`
	// Mixed names the files that someone else has changed between two of the session's
	// calls. Their patches hold those changes too.
	Mixed []string `json:"mixed,omitempty"`
}

// Snapshot names the states of a workspace before and after a step's effects.
type Snapshot struct {
	// Root is the workspace. It is empty if another host took the snapshots.
	Root  string `json:"root,omitempty"`
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
	// Files lists what the step is known to have changed, up to 1,000 paths.
	Files []string `json:"files,omitempty"`
	// Spans has one entry for each call that may have changed files. What changed between
	// two spans, such as during a wait for an approval, is not the step's work.
	Spans []Span `json:"spans,omitempty"`
}

// SpanOf returns the latest span, if it is that of the call. s may be nil.
func (s *Snapshot) SpanOf(call string) (Span, bool) {
	if s == nil || len(s.Spans) == 0 || s.Spans[len(s.Spans)-1].Call != call {
		return Span{}, false
	}
	return s.Spans[len(s.Spans)-1], true
}

// Span is the pair of snapshots around one call. Start is empty if no snapshot was taken.
// End is empty while the call runs, and if a crash has cut the call short.
//
// In data format 1 a span has only Start and End, and may cover several calls.
type Span struct {
	Start string `json:"start"`
	End   string `json:"end,omitempty"`
	Call  string `json:"call,omitempty"`
	Began Millis `json:"began,omitempty"`
	Ended Millis `json:"ended,omitempty"`
	// File is set if the call writes that one file. It is relative to the workspace's
	// root, or absolute if it lies outside.
	File string `json:"file,omitempty"`
	// Job is the first 100 characters of a command that the call has left running.
	Job string `json:"job,omitempty"`
	// Renamed holds the new paths of files and directories that the call has moved from a
	// path which snapshots leave out, such as an ignored one.
	Renamed []string `json:"renamed,omitempty"`
	// Rebuilds is [Workspace.Rebuilds] at the start of a call in a managed workspace.
	Rebuilds int `json:"rebuilds,omitempty"`
	// Overlaps are what other sessions did to the workspace meanwhile.
	Overlaps []Overlap `json:"overlaps,omitempty"`
}

// Overlap is a call, a job or a revert of another session. The zero value says that
// anyone may have changed anything.
type Overlap struct {
	Session string `json:"session,omitempty"`
	// File is set if it wrote that one file.
	File string `json:"file,omitempty"`
	// Dir is set if it ran in that nested checkout, or used that path from outside the
	// workspace. With neither File nor Dir, it may have changed any file.
	Dir string `json:"dir,omitempty"`
	// Start and End are its own snapshots. Start is empty for a command that was already
	// running when the span began. End is empty if it was still running when the span ended.
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
}

// Target is what a call can change: one file, or anything in a directory. Its paths
// are absolute, with all links followed. The zero value is no file at all.
type Target struct {
	File string `json:"file,omitempty"`
	Dir  string `json:"dir,omitempty"`
}

// Revert is a staged undo of a message and all that follow it.
type Revert struct {
	Message string `json:"message"`
	// Files shows what staging has done to the workspace, up to 48 KiB of it.
	Files []FileDiff `json:"files,omitempty"`
	// Unlisted counts the files that were put back too, and did not fit in Files.
	Unlisted int `json:"unlisted,omitempty"`
	// Unrestored names what the undone steps have changed and staging could not put
	// back. Past 50 entries, the last one counts the rest.
	Unrestored []Unrestored `json:"unrestored,omitempty"`
}

// Unrestored is a change that a revert has left as it is.
type Unrestored struct {
	// Name is a path, or says whose changes they are if their files are not known.
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// FileChange takes a file from its content in one snapshot to that in another.
type FileChange struct {
	File string `json:"file"`
	From string `json:"from"`
	To   string `json:"to"`
}
