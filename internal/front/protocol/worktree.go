package protocol

// Worktree is one checkout of a project.
type Worktree struct {
	Directory string `json:"directory"`
	// Strategy is "git" for a linked worktree in a list.
	Strategy string `json:"strategy,omitempty"`
}

// ProjectRef names a project.
type ProjectRef struct {
	ProjectID string `json:"projectID"`
}

// CreateWorktree asks for a linked worktree.
type CreateWorktree struct {
	ProjectRef
	From      string `json:"from,omitempty"`
	Branch    string `json:"branch,omitempty"`
	Directory string `json:"directory,omitempty"`
	Name      string `json:"name,omitempty"`
}

// RemoveWorktree asks for a linked worktree's removal.
type RemoveWorktree struct {
	ProjectRef
	Directory string `json:"directory"`
	Force     bool   `json:"force"`
}

// WorktreeError is the 400 of the worktree routes, whose shape is unlike that of [Error].
type WorktreeError struct {
	Tag  string `json:"_tag"`
	Name string `json:"name"`
	Data struct {
		Message       string `json:"message"`
		ForceRequired bool   `json:"forceRequired"`
	} `json:"data"`
}

func (e *WorktreeError) Error() string { return e.Data.Message }
