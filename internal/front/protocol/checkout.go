package protocol

import "github.com/troupe/troupe/actors/session"

// FileStatus is an uncommitted change to one file.
type FileStatus struct {
	File      string `json:"file"`
	Additions int    `json:"additions"`
	Deletions int    `json:"deletions"`
	Status    string `json:"status"`
}

// Base is the branch that a review compares with.
type Base struct {
	Name   string `json:"name"`
	Ref    string `json:"ref"`
	Source string `json:"source"`
}

// Shell is a session's background job.
type Shell struct {
	ID      string `json:"id"`
	Status  string `json:"status"`
	Command string `json:"command"`
	// Cwd is the session's directory.
	Cwd string `json:"cwd"`
	// Shell is empty: a job does not record its interpreter.
	Shell string `json:"shell"`
	// File holds the output. It is empty if the output is not kept.
	File     string     `json:"file"`
	Metadata ShellOwner `json:"metadata"`
	Time     ShellTime  `json:"time"`
}

// ShellOwner names the tool call that started a job. Its key is "session" and not "sessionID",
// because with that key OpenCode's terminal UI would show the job, and then need routes and
// events that Troupe lacks.
type ShellOwner struct {
	Session string `json:"session"`
	Call    string `json:"call"`
}

// ShellTime says when a job went into the background.
type ShellTime struct {
	Started session.Millis `json:"started"`
}
