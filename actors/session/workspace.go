package session

// NewWorkspace describes a managed workspace to create. Only Repository is required.
type NewWorkspace struct {
	// ID begins with "wsp_". Choose one to make the request safe to repeat: if that
	// workspace exists with the same repository and ref, it is returned as it is.
	ID string `json:"id,omitempty"`
	// Repository is a URL, or an absolute path on the host.
	Repository string `json:"repository"`
	// Ref is a branch, a tag or a commit. The default is the repository's default branch.
	Ref string `json:"ref,omitempty"`
	// Setup is a shell command that prepares the checkout. Nil means workspaces.setup,
	// and an empty one means none.
	Setup *string `json:"setup,omitempty"`
}

// Workspace is a private clone of a repository, whose files the host keeps in its journal.
type Workspace struct {
	ID string `json:"id"`
	// User is the id of the user whose workspace this is, for life. It is empty for the holder of the host's password.
	User string `json:"user,omitempty"`
	// Directory is the location of the workspace's sessions. It never changes.
	Directory string `json:"directory"`
	// Repository is shown without its credentials.
	Repository string `json:"repository"`
	Ref        string `json:"ref,omitempty"`
	// Commit is what Ref named when the workspace was made, and Branch is empty unless that was one.
	Commit string `json:"commit,omitempty"`
	Branch string `json:"branch,omitempty"`
	// CopyOf is the workspace whose files this one began with, if any.
	CopyOf  string         `json:"copyOf,omitempty"`
	State   WorkspaceState `json:"state"`
	Created Millis         `json:"created"`

	// Setup is nil if the workspace has no setup command.
	Setup *WorkspaceSetup `json:"setup,omitempty"`
	// Rebuilds counts how often the checkout was made anew from a checkpoint, which
	// loses its ignored files. Rebuilt is the latest time.
	Rebuilds int    `json:"rebuilds,omitempty"`
	Rebuilt  Millis `json:"rebuilt,omitempty"`

	// Checkpoint is the latest one. Lists leave it out.
	Checkpoint *Checkpoint `json:"checkpoint,omitempty"`
	// Push is the latest one.
	Push *Push `json:"push,omitempty"`
	// Warnings say what the workspace lacks or relies on, such as submodules or its origin.
	Warnings []string `json:"warnings,omitempty"`
}

// WorkspaceState is where a workspace stands.
type WorkspaceState string

// The states of a workspace. One that is ready may be on no disk, and comes back on demand.
const (
	WorkspaceCreating WorkspaceState = "creating"
	WorkspaceReady    WorkspaceState = "ready"
	WorkspaceDeleting WorkspaceState = "deleting"
)

// WorkspaceSetup is a workspace's setup command, and how its latest run has ended.
type WorkspaceSetup struct {
	Command string `json:"command"`
	// Failure is empty if the command has succeeded.
	Failure string `json:"failure,omitempty"`
	// Output is the end of what a command that has failed has printed.
	Output string `json:"output,omitempty"`
}

// Checkpoint is a durable record of a workspace's files.
type Checkpoint struct {
	// Snapshot is the id that undo knows these files by.
	Snapshot string `json:"snapshot"`
	// NotKept names the files that it could not hold, other than ignored ones.
	// MoreNotKept counts those for which the list has no room.
	NotKept     []NotKept `json:"notKept,omitempty"`
	MoreNotKept int       `json:"moreNotKept,omitempty"`
}

// NotKept is a file that would be lost with its node.
type NotKept struct {
	// Path is relative to the workspace's root.
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

// NewPush asks for a workspace's work to be committed and pushed to its repository.
type NewPush struct {
	// ID makes the request safe to repeat: a push that has this id and is done is returned as it is.
	ID     string `json:"id,omitempty"`
	Branch string `json:"branch"`
	// Message is that of the commit of what is uncommitted.
	Message string `json:"message,omitempty"`
}

// Push is a commit of a workspace on a branch of its repository.
type Push struct {
	ID     string `json:"id,omitempty"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
	// Pushed is zero while the push is only intended, and if it is Unchanged.
	Pushed Millis `json:"pushed,omitempty"`
	// Unchanged means that the workspace had nothing new, so that no branch was made.
	Unchanged bool `json:"unchanged,omitempty"`
	// Files are those that Commit changes since the workspace's own, and Notes say what the
	// commit leaves out. Only the reply to a push has them.
	Files []ChangedFile `json:"files,omitempty"`
	Notes []string      `json:"notes,omitempty"`
}

// WorkspaceQuery selects a page of workspaces, newest first.
type WorkspaceQuery struct {
	// Limit is 50 if zero, and at most 1,000.
	Limit int
	// AfterID and AfterCreated are those of the workspace that the page follows.
	AfterID      string
	AfterCreated Millis
}
