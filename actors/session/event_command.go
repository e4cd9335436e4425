package session

// CommandStarted is synced before a slash command runs a plugin's code or a template's
// shell. No retry under its id runs them again.
type CommandStarted struct {
	Item string `json:"item"`
	Name string `json:"name"`
	// Digest identifies the command and its arguments, as they were sent.
	Digest string `json:"digest"`
	// By is the user who has asked for it, if any.
	By string `json:"by,omitempty"`
}

// CommandEnded is the outcome of a plugin's command, or the failure of a template. A
// template that succeeds ends in [Admitted] instead. An interrupted command has neither event.
type CommandEnded struct {
	Item  string `json:"item"`
	Error string `json:"error,omitempty"`
}
