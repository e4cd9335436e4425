package session

// Failure says why a tool call, a step or an execution failed.
type Failure struct {
	// Type is one of the Failure constants, or "provider." and a cause.
	Type    string `json:"type"`
	Message string `json:"message"`
	// Status, Body and RetryAfterMs come from a provider's HTTP response.
	Status       int    `json:"status,omitempty"`
	Body         string `json:"body,omitempty"`
	RetryAfterMs int64  `json:"retryAfterMs,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// The types of failure that the host itself reports.
const (
	FailureAborted     = "aborted"                   // stopped on purpose, or never started
	FailureUnknown     = "unknown"                   // may or may not have happened
	FailureQuarantined = "quarantined"               // the session needs a release
	FailureTool        = "tool.execution"            // the tool refused or failed
	FailureToolInput   = "tool.input-json"           // the arguments were not a JSON object
	FailureToolCut     = "tool.input-incomplete"     // the call was cut off at the output limit
	FailureRejected    = "permission.rejected"       // a rule or a person said no
	FailureStepLimit   = "limit.steps"               // too many steps in one turn
	FailureLoop        = "limit.loop"                // the same calls, again and again
	FailureNoModel     = "provider.no-route"         // the model is not configured
	FailureNoAgent     = "agent.not-found"           // the agent is not configured
	FailureOverflow    = "provider.context-overflow" // the history does not fit the model
	FailureOutputLimit = "provider.output-limit"     // the reply was cut off, again and again
	FailureEmptyReply  = "provider.empty-reply"      // the model gave no answer
	FailureCompaction  = "compaction"                // the model gave no summary, or summaries made no room
	FailureWorkspace   = "workspace"                 // the directory is gone or unreadable
	FailureConfig      = "config"                    // a config file is broken, or forbids the turn
	FailureStorage     = "storage"                   // the history could not be read
)
