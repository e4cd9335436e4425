package session

// CancelRequested begins a cancel, and parks all pending input.
type CancelRequested struct {
	// Steering leaves steering input to run once the cancel is done.
	Steering bool `json:"steering,omitempty"`
	// All ends background work too.
	All bool `json:"all,omitempty"`
	// Dropped counts the items that were discarded with this request.
	Dropped int `json:"dropped,omitempty"`
	// By is the user who has asked for it, if any.
	By string `json:"by,omitempty"`
}

// Cancelled says that the work has stopped.
type Cancelled struct {
	Receipt Receipt `json:"receipt"`
}

// Suspended says that the host shut down cleanly with the execution open.
type Suspended struct{}

// Recovered says that a new owner goes on with the open execution, or that its owner
// does so after the loss of a command's keeper.
type Recovered struct {
	// Crash is false if the previous owner had shut down cleanly.
	Crash bool `json:"crash,omitempty"`
	// Node is the new owner's address, in a cluster.
	Node string `json:"node,omitempty"`
	// Reattached says that the keeper still held the command of the call in doubt, and
	// Running that this command was running.
	Reattached bool `json:"reattached,omitempty"`
	Running    bool `json:"running,omitempty"`
}

// Held puts the session in the state [Unknown] or [Quarantined], and parks
// all pending input.
type Held struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Unfinished says that a turn was cut short, which a resume goes on with.
	Unfinished bool `json:"unfinished,omitempty"`
}

// Resumed ends the state [Unknown] or [Quarantined], and wakes all pending input.
type Resumed struct {
	// Unasked says that the host's recovery policy resumed, not a person.
	Unasked bool `json:"unasked,omitempty"`
	// By is the user who has asked for it, if any.
	By string `json:"by,omitempty"`
}
