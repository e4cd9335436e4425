package session

// Attention lists the sessions that will not go on without a person: those with
// a request open, a hold, a stuck cancel or a budget's pause.
type Attention struct {
	// Sessions holds up to 25 of each of those kinds. Each has only its own
	// requests, since a subagent that asks is listed itself.
	Sessions []Status `json:"sessions"`
	// More counts those that were left out, or could not be read.
	More int `json:"more"`
	// Plugins holds up to 25 failed plugins of each node, guards first.
	Plugins []FailedPlugin `json:"plugins,omitempty"`
}

// FailedPlugin is a plugin that has failed in one directory.
type FailedPlugin struct {
	// Plugin is its id or, if it has not loaded, its source.
	Plugin    string `json:"plugin"`
	Directory string `json:"directory"`
	// Node is the address of its node in a cluster.
	Node  string `json:"node,omitempty"`
	Error string `json:"error"`
	// Guard says that it checks tool calls, which now ask a person.
	Guard bool `json:"guard,omitempty"`
	// Restarting says that it has crashed, and will be started again.
	Restarting bool `json:"restarting,omitempty"`
}
