package session

import "encoding/json"

// NewTask describes a task: one prompt that the host carries to its end, with no client
// attached. Only Prompt, or Command, is required.
type NewTask struct {
	// ID is any one line of text, and is made up if it is empty. The same ID with the
	// same content is the same task. With other content it is an [ErrConflict].
	ID     string `json:"id,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	// Command names a slash command, whose arguments are Prompt.
	Command string       `json:"command,omitempty"`
	Files   []Attachment `json:"files,omitempty"`
	// Title is the start of the prompt if it is empty.
	Title string `json:"title,omitempty"`
	Agent string `json:"agent,omitempty"`
	// Model has the form "provider/name" or "provider/name#variant".
	Model string `json:"model,omitempty"`

	// Repository gives the task a workspace of its own, at Ref and prepared by the command
	// Setup. Without one it works in Directory, or else in the host's working directory.
	Repository string `json:"repository,omitempty"`
	Ref        string `json:"ref,omitempty"`
	Setup      string `json:"setup,omitempty"`
	Directory  string `json:"directory,omitempty"`
	// Push is the branch of Repository that gets the work, if the task succeeds.
	Push string `json:"push,omitempty"`

	// Budget covers the task with its subagents. The zero value is the host's default.
	Budget Budget `json:"budget,omitzero"`
	// TimeoutMs is wall time from the task's start. Zero is no limit.
	TimeoutMs int64 `json:"timeoutMs,omitempty"`
	// Schema is a JSON Schema that the final answer must pass.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Approvals is [RejectRequests] if it is empty.
	Approvals Unattended `json:"approvals,omitempty"`
}

// Attachment is a file that goes with a task's prompt.
type Attachment struct {
	// URI is a file: or data: URI.
	URI  string `json:"uri"`
	Name string `json:"name,omitempty"`
}

// Unattended says what becomes of the approvals and questions of a task and its subagents.
type Unattended string

const (
	// RejectRequests rejects each, and tells the model that nobody is there.
	RejectRequests Unattended = "reject"
	// ApproveRequests approves each call once. Questions are still rejected.
	ApproveRequests Unattended = "approve"
	// AwaitPerson leaves each open until a person answers it.
	AwaitPerson Unattended = "wait"
)

// TaskRef names a task. The ids of a batch's tasks belong to that batch, and all others to their user.
type TaskRef struct {
	ID    string `json:"id"`
	Batch string `json:"batch,omitempty"`
	// User is the id of the user who has sent the task. It may be empty for the caller's own.
	User string `json:"user,omitempty"`
}

// BatchRef names a batch. Its id belongs to its user.
type BatchRef struct {
	ID string
	// User is as in a [TaskRef].
	User string
}

// AnyUser is the User of a reference to the caller's own task or batch, or else, for an admin,
// to the built-in admin's or to the only one that has the id.
const AnyUser = "*"

// TaskState is how far a task has come.
type TaskState string

const (
	// TaskQueued waits for its turn in a batch, or for others of its user's to end.
	TaskQueued TaskState = "queued"
	// TaskPreparing makes the workspace and the session, and sends the prompt.
	TaskPreparing TaskState = "preparing"
	// TaskRunning has a session, which has been given the prompt.
	TaskRunning TaskState = "running"
	// TaskFinishing stops what is left of the work, and pushes it if it has succeeded.
	TaskFinishing TaskState = "finishing"
	// TaskEnded has a result, and nothing of it runs.
	TaskEnded TaskState = "ended"
)

// Task is a task as it stands.
type Task struct {
	TaskRef
	State TaskState `json:"state"`
	// Reason says why a task of no batch is queued.
	Reason string `json:"reason,omitempty"`
	Title  string `json:"title"`
	// Session is known from the start, but exists only once the workspace is ready.
	Session string `json:"sessionID"`
	// Prompt is the id of the latest input that the task has given its session.
	Prompt    string     `json:"promptID,omitempty"`
	Workspace string     `json:"workspaceID,omitempty"`
	Directory string     `json:"directory,omitempty"`
	Approvals Unattended `json:"approvals"`
	HasSchema bool       `json:"hasSchema,omitempty"`

	Created  Millis `json:"created"`
	Started  Millis `json:"started,omitempty"`
	Deadline Millis `json:"deadline,omitempty"`
	Ended    Millis `json:"ended,omitempty"`
	// TaskResult is set once the task has ended.
	TaskResult
}

// TaskResult is what has come of a task.
type TaskResult struct {
	Outcome Outcome `json:"outcome,omitempty"`
	// Failure is the cause of any outcome but [Succeeded].
	Failure *Failure `json:"failure,omitempty"`
	// Answer is the model's final text, with its middle left out if it is very long.
	Answer string `json:"answer,omitempty"`
	// Result is the answer as JSON, if it has passed the task's schema.
	Result json.RawMessage `json:"result,omitempty" jsonschema:"oneof_type=object;array;string;number;boolean;null"`
	// Branch and Commit are what was pushed. They are empty if nothing was.
	Branch string `json:"branch,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Files and Rejected are cut short if they are very long, and the counts are of the rest.
	// Once the task has ended, they are not nil.
	Files        []ChangedFile  `json:"files,omitzero"`
	MoreFiles    int            `json:"moreFiles,omitempty"`
	Rejected     []RejectedCall `json:"rejected,omitzero"`
	MoreRejected int            `json:"moreRejected,omitempty"`
	// Spent includes the subagents.
	Spent Spend `json:"spent"`
	// Cost is that of Spent. Once the task has ended, it is there even if it is zero.
	Cost *float64 `json:"cost,omitempty"`
	// Warnings say what the result lacks, and why.
	Warnings []string `json:"warnings,omitempty"`
}

// ChangedFile is a [FileDiff] without its patch.
type ChangedFile struct {
	File      string `json:"file"`
	Status    string `json:"status"`
	Additions int    `json:"additions"`
	Deletions int    `json:"deletions"`
}

// RejectedCall is a call that a rule, a plugin or an answer has kept from running.
type RejectedCall struct {
	Session string `json:"sessionID"`
	Call    string `json:"callID"`
	Tool    string `json:"tool"`
	// Input is the start of the call's arguments.
	Input  string `json:"input"`
	Reason string `json:"reason"`
}

// Rejections are the rejected calls of a session and its subagents. More counts those for
// which the list has no room.
type Rejections struct {
	Calls []RejectedCall `json:"calls"`
	More  int            `json:"more,omitempty"`
}

// The types of failure that only a task has. It may also end with that of its session.
const (
	FailureTimeout = "timeout" // the task's time was up
	FailureBudget  = "budget"  // its own budget, its batch's or the day's was spent
	FailureSchema  = "schema"  // no answer passed the schema
	FailurePush    = "push"    // the work could not be pushed
	FailureDeleted = "deleted" // its session was deleted
	FailurePrompt  = "prompt"  // its session or its prompt was refused
)

// MaxBatchTasks bounds the tasks of one [NewBatch].
const MaxBatchTasks = 20_000

// NewBatch describes many tasks that share a budget and a limit on how many run at once.
// Sending it again adds the tasks that are new, replaces those that have changed and not
// started, takes the new limits, and goes on with the tasks that its budget or its cancel
// has stopped.
type NewBatch struct {
	// ID is any one line of text, and is made up if it is empty.
	ID string `json:"id,omitempty"`
	// Tasks start in this order. One without an ID gets it from its content.
	Tasks []NewTask `json:"tasks,omitempty"`
	// Defaults fills the fields that a task leaves empty. It has no ID and no Push.
	Defaults NewTask `json:"defaults,omitzero"`
	// Budget covers all the tasks. Nil keeps the one that the batch has, if any.
	Budget *Budget `json:"budget,omitempty"`
	// Parallel is how many tasks run at once, on all nodes together. Zero keeps the
	// batch's number, which is 4 at first.
	Parallel int `json:"parallel,omitempty"`
	// RetryFailed also goes on with those of Tasks that have ended without success. One
	// that has changed in more than its limits begins anew.
	RetryFailed bool `json:"retryFailed,omitempty"`
	// DropOthers removes the batch's tasks that are not in Tasks, and have never started.
	DropOthers bool `json:"dropOthers,omitempty"`
}

// BatchState is where a batch stands.
type BatchState string

const (
	// BatchRunning has tasks that run, or that will.
	BatchRunning BatchState = "running"
	// BatchStopped has tasks left, and starts none until it is sent again.
	BatchStopped BatchState = "stopped"
	// BatchEnded has only tasks that have ended.
	BatchEnded BatchState = "ended"
)

// Batch is a batch as it stands.
type Batch struct {
	ID string `json:"id"`
	// User is as in a [TaskRef].
	User  string     `json:"user,omitempty"`
	State BatchState `json:"state"`
	// Reason says why it has stopped.
	Reason   string `json:"reason,omitempty"`
	Parallel int    `json:"parallel"`
	Budget   Budget `json:"budget"`
	// Spent includes the tasks that run.
	Spent   Spend  `json:"spent"`
	Created Millis `json:"created"`

	// Total is the sum of the five counts after it.
	Total       int `json:"total"`
	Queued      int `json:"queued"`
	Running     int `json:"running"`
	Succeeded   int `json:"succeeded"`
	Failed      int `json:"failed"`
	Interrupted int `json:"interrupted"`
}

// TaskQuery selects a page of tasks.
type TaskQuery struct {
	// Batch selects that batch's tasks, in the order in which they were sent. If it is empty,
	// those of no batch are listed by their ids.
	Batch string
	// User is that of the batch, as in a [BatchRef]. Without a batch it selects a user's
	// tasks, and if it is empty an admin gets everybody's.
	User string
	// Cursor is the Next of the page before.
	Cursor string
	// Limit is 50 if zero, and at most 200.
	Limit int
}

// TaskPage is a page of tasks.
type TaskPage struct {
	Tasks []Task `json:"data"`
	// Next is empty on the last page.
	Next string `json:"next,omitempty"`
}
