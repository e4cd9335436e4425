package session

// Attention lists the sessions that will not go on without a person: those that wait for
// an approval or an answer, are unknown or quarantined, are stuck in a cancel, or are
// paused by a budget.
type Attention struct {
	// Sessions holds up to 25 of each of those kinds. Each status has only the
	// session's own Requests, since a subagent that asks is listed separately.
	Sessions []Status `json:"sessions"`
	// More counts those that were left out, or could not be read.
	More int `json:"more"`
	// Plugins holds up to 25 failed plugins of each node, those that check tool calls first.
	Plugins []FailedPlugin `json:"plugins,omitempty"`
}

// FailedPlugin is a plugin that has failed in one directory.
type FailedPlugin struct {
	// Plugin is its id or, if it has not loaded, its source.
	Plugin    string `json:"plugin"`
	Directory string `json:"directory"`
	// User is the user whom it serves there.
	User string `json:"user,omitempty"`
	// Node is the address of its node in a cluster.
	Node  string `json:"node,omitempty"`
	Error string `json:"error"`
	// Guard says that it checks tool calls. While it is down, those need an approval.
	Guard bool `json:"guard,omitempty"`
	// Restarting says that it has crashed, and will be started again.
	Restarting bool `json:"restarting,omitempty"`
}
