package session

// State is where a session stands in its lifecycle.
type State string

// The states of a session. docs/explanation/guarantees.md draws the moves between them.
const (
	Idle        State = "idle"
	Running     State = "running"
	Waiting     State = "waiting"
	Cancelling  State = "cancelling"
	Unknown     State = "unknown"
	Quarantined State = "quarantined"
)

// Busy reports whether a session in this state has a turn that is not over.
func (s State) Busy() bool { return s == Running || s == Waiting || s == Cancelling }

// Status tells a person where a session stands, why, and what to do next.
type Status struct {
	Info   Info   `json:"info"`
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	Next   string `json:"next,omitempty"`
	// Total is the session's usage together with that of its subagents, at any depth.
	Total Usage `json:"total,omitzero"`
	// Seq is the sequence number of the latest event.
	Seq       uint64 `json:"seq"`
	Execution string `json:"execution,omitempty"`
	// Node is the address of the session's owner, in a cluster.
	Node string `json:"node,omitempty"`
	// Stuck marks a cancel whose work is taking too long to stop.
	Stuck bool `json:"stuck,omitempty"`
	// Paused names the budget that keeps the session, or a subagent that it awaits, waiting.
	Paused *Paused `json:"paused,omitempty"`
	// Queued is set while the session waits for others of its user's to end.
	Queued *Queued `json:"queued,omitempty"`
	// Receipt describes the latest cancel.
	Receipt *Receipt `json:"receipt,omitempty"`
	// Requests includes those of the subagents that work for the session.
	Requests []Request `json:"requests,omitempty"`
	// Subagents holds the ids of the children that work for the session.
	Subagents []string `json:"subagents,omitempty"`
	// Pending counts the undelivered inputs, and Parked those of them that wait
	// for a new prompt or a resume.
	Pending    int   `json:"pending"`
	Parked     int   `json:"parked"`
	Background []Job `json:"background,omitempty"`
}

// Receipt lists what a cancel stopped, and what it left.
type Receipt struct {
	Requested Millis `json:"requested"`
	Joined    Millis `json:"joined"`
	// Stream reports that a model's stream was cut.
	Stream bool `json:"stream,omitempty"`
	// Stopped holds the calls that were cut short, and Skipped those that had
	// not started.
	Stopped []CallRef `json:"stopped,omitempty"`
	Skipped []CallRef `json:"skipped,omitempty"`
	// Processes counts the processes that were ended, and Killed those of them
	// that needed SIGKILL.
	Processes int `json:"processes,omitempty"`
	Killed    int `json:"killed,omitempty"`
	// Prompts counts the prompts that were stopped in preparation.
	Prompts int `json:"prompts,omitempty"`
	// Parked and Dropped count the pending inputs that were set aside.
	Parked  int `json:"parked,omitempty"`
	Dropped int `json:"dropped,omitempty"`
	// Background is the work that still runs.
	Background []Job `json:"background,omitempty"`
	// Subagents holds the ids of the background children that still work.
	Subagents []string `json:"subagents,omitempty"`
}

// CallRef names a tool call.
type CallRef struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
}

// Job is background work: the processes that a finished call left running.
type Job struct {
	// ID is the marker that the processes carry.
	ID      string `json:"id"`
	Call    string `json:"call"`
	Command string `json:"command"`
	// Awaited means that the model is to be told when the job ends.
	Awaited bool `json:"awaited,omitempty"`
	// Started is when the call left the job behind.
	Started Millis `json:"started,omitempty"`
	// Places are the directories that a member's sandbox has given it. An admin's job has none.
	Places []string `json:"places,omitempty"`
}
