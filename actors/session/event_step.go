package session

import "encoding/json"

// ExecutionStarted opens an execution: the work from a wake to the next idle.
type ExecutionStarted struct {
	Execution string `json:"execution"`
	// Node is the address of the session's owner, in a cluster.
	Node string `json:"node,omitempty"`
}

// ExecutionEnded is an execution's one terminal event, and its idle message.
type ExecutionEnded struct {
	Execution string   `json:"execution"`
	Message   string   `json:"message"`
	Outcome   Outcome  `json:"outcome"`
	Failure   *Failure `json:"failure,omitempty"`
}

// StepStarted precedes a model call. Attempt counts from 1; a later one
// starts the same message afresh.
type StepStarted struct {
	Message string   `json:"message"`
	Attempt int      `json:"attempt"`
	Agent   string   `json:"agent"`
	Model   ModelRef `json:"model"`
	// Manual says that no model is asked: the step is a user's own command.
	Manual bool `json:"manual,omitempty"`
}

// PartRef names a text or reasoning part. Ordinal counts from 0 for each kind.
type PartRef struct {
	Message string   `json:"message"`
	Kind    PartKind `json:"kind"`
	Ordinal int      `json:"ordinal,omitempty"`
	Field   string   `json:"field,omitempty"`
}

// PartStarted opens a text or reasoning part.
type PartStarted struct{ PartRef }

// Delta is the next piece of an open part. It is never journaled.
type Delta struct {
	PartRef
	Text string `json:"text"`
	// Offset counts the part's bytes before Text. A summary's deltas have none.
	Offset int `json:"offset,omitempty"`
}

// PartEnded holds the whole text of a part.
type PartEnded struct {
	PartRef
	Text   string          `json:"text"`
	Native json.RawMessage `json:"native,omitempty"`
}

// ToolCalled records a tool call that the model has made. It is journaled when the stream has ended.
type ToolCalled struct {
	Message string `json:"message"`
	Call    Call   `json:"call"`
	// Repeatable calls have no effects, and no [ToolStarted].
	Repeatable bool `json:"repeatable,omitempty"`
}

// StepStreamed says that the model's reply is complete.
type StepStreamed struct {
	Message   string `json:"message"`
	Finish    Finish `json:"finish"`
	RawFinish string `json:"rawFinish,omitempty"`
	Usage     Usage  `json:"usage,omitzero"`
	// Silent says that the reply has no text but white space.
	Silent bool `json:"silent,omitempty"`
}

// RetryScheduled says that attempt number Attempt of a step starts at At.
type RetryScheduled struct {
	Message string  `json:"message"`
	Attempt int     `json:"attempt"`
	At      Millis  `json:"at"`
	Failure Failure `json:"failure"`
	// Trial, if set, holds for this attempt and the model's later ones.
	Trial *Trial `json:"trial,omitempty"`
}

// ToolHooked says that the plugins have seen a call, and are not to see it again.
// If they have changed it, Tool and Arguments are what runs. The transcript keeps
// the call as the model made it.
type ToolHooked struct {
	Message   string `json:"message"`
	Call      string `json:"call"`
	Tool      string `json:"tool,omitempty"`
	Arguments string `json:"arguments,omitempty"`
	// Unguarded says why a plugin that checks calls has not seen this one, which must
	// therefore ask a person.
	Unguarded string `json:"unguarded,omitempty"`
}

// ToolStarted is synced before a call with effects runs. From here until its
// [ToolSettled], a crash leaves the call in doubt.
type ToolStarted struct {
	Message string `json:"message"`
	Call    string `json:"call"`
	// Marker is what the call's processes can be found by.
	Marker string `json:"marker"`
	// Target tells other sessions which of their files the call may change.
	Target Target `json:"target,omitzero"`
	// Outside lists the real paths beyond Target that a command is known to use.
	Outside []string `json:"outside,omitempty"`
}

// ToolSettled is a call's one result.
type ToolSettled struct {
	Message string `json:"message"`
	Call    string `json:"call"`
	Result  Result `json:"result"`
}

// StepEnded closes a step, all of whose calls have settled.
type StepEnded struct {
	Message   string   `json:"message"`
	Finish    Finish   `json:"finish,omitempty"`
	RawFinish string   `json:"rawFinish,omitempty"`
	Usage     Usage    `json:"usage,omitzero"`
	Failure   *Failure `json:"failure,omitempty"`
	// Discarded says that the step will be repeated, and models will not see it.
	Discarded bool `json:"discarded,omitempty"`
	// Total is the session's usage, this step included.
	Total    Usage     `json:"total,omitzero"`
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

// Snapshotted records the workspace before and after each of a step's effects.
// It replaces the step's earlier one.
type Snapshotted struct{ Snapshot }

// CompactionStarted precedes the model call that writes a summary. It is a step like any
// other: it is retried, cancelled and recovered in the same way.
type CompactionStarted struct {
	// Message is the id of the inbox item, if a user has asked for it.
	Message string   `json:"message"`
	Attempt int      `json:"attempt"`
	Model   ModelRef `json:"model"`
	// Writer is the model that writes the summary, if the compaction agent has one of its own.
	Writer ModelRef `json:"writer,omitzero"`
	Manual bool     `json:"manual,omitempty"`
}

// CompactionEnded closes a compaction, with a Summary or a Failure.
type CompactionEnded struct {
	Message string   `json:"message"`
	Model   ModelRef `json:"model"`
	Manual  bool     `json:"manual,omitempty"`
	Summary string   `json:"summary,omitempty"`
	// Keep is the first message that stays in the context beside the summary.
	Keep    string   `json:"keep,omitempty"`
	Carry   Carry    `json:"carry,omitzero"`
	Failure *Failure `json:"failure,omitempty"`
	// Discarded says that the host stopped, and will try again.
	Discarded bool  `json:"discarded,omitempty"`
	Usage     Usage `json:"usage,omitzero"`
	Total     Usage `json:"total,omitzero"`
}

// Delegated gives a call's work to a child session. It holds all that is needed
// to start the child, which can therefore be repeated.
type Delegated struct {
	Message string `json:"message"`
	Call    string `json:"call"`
	Child   string `json:"child"`
	// Prompt is the id of the child's prompt, and so of this delegation.
	Prompt     string   `json:"prompt"`
	Text       string   `json:"text"`
	Title      string   `json:"title"`
	Agent      string   `json:"agent"`
	Model      ModelRef `json:"model"`
	Rules      []Rule   `json:"rules,omitempty"`
	Background bool     `json:"background,omitempty"`
}

// DelegationEnded says that the parent no longer waits for a child. If the child has a
// result, that is in the same append.
type DelegationEnded struct {
	Prompt string `json:"prompt"`
}

// Asked makes a call wait for an approval, or for the answers to its questions.
type Asked struct{ Request }

// Answered settles an approval or a question.
type Answered struct {
	Request string `json:"request"`
	// Question is true for a question, and false for an approval.
	Question bool   `json:"question,omitempty"`
	Answer   Answer `json:"answer"`
	// By is the user who has answered, if any.
	By string `json:"by,omitempty"`
}

// JobStarted says that a call has left processes running.
type JobStarted struct{ Job }

// JobEnded says that the last process of a job is gone.
type JobEnded struct {
	Job string `json:"job"`
}
