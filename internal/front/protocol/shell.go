package protocol

import "github.com/troupe/troupe/actors/session"

// Shell is a session's running command, or one of its background jobs.
type Shell struct {
	ID      string `json:"id"`
	Status  string `json:"status"`
	Exit    *int   `json:"exit,omitempty"`
	Command string `json:"command"`
	// Cwd is the session's directory.
	Cwd string `json:"cwd"`
	// Shell is empty: the interpreter is not recorded.
	Shell string `json:"shell"`
	// File holds the output. It is empty if the output is not kept.
	File     string     `json:"file"`
	Metadata ShellOwner `json:"metadata"`
	Time     ShellTime  `json:"time"`
}

// ShellOwner names the tool call that started a shell. Its key is "session" and not "sessionID",
// because with that key OpenCode's terminal UI would offer to kill the shell, by a route that
// Troupe lacks.
type ShellOwner struct {
	Session string `json:"session"`
	Call    string `json:"call"`
}

// ShellTime says when a command started, or when a job went into the background.
type ShellTime struct {
	Started session.Millis `json:"started"`
}

// The states of a shell.
const (
	ShellRunning = "running"
	ShellExited  = "exited"
	ShellTimeout = "timeout"
	ShellKilled  = "killed"
)

// ShellOutput is a page of a running command's output.
type ShellOutput struct {
	Output string `json:"output"`
	// Cursor counts the bytes up to the end of Output, and Size all of them so far.
	Cursor int64 `json:"cursor"`
	Size   int64 `json:"size"`
	// Truncated says that bytes before Output were asked for, and are no longer kept.
	Truncated bool `json:"truncated"`
}

// ShellProgress is the metadata of a running command. OpenCode's has only ShellID.
type ShellProgress struct {
	ShellID string `json:"shellID"`
	// Output is a stretch of the output that has Offset bytes before it. An event has what is
	// new, and a message has all that is kept.
	Output string `json:"output"`
	Offset int64  `json:"offset"`
}

// ShellCreatedData precedes a command's first output.
type ShellCreatedData struct {
	Info Shell `json:"info"`
}

// ShellExitedData follows a command's last output.
type ShellExitedData struct {
	ID     string `json:"id"`
	Status string `json:"status"`
	Exit   *int   `json:"exit,omitempty"`
}
