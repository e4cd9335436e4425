package protocol

import "github.com/troupe/troupe/actors/session"

// The tags of the errors for a task or a batch that does not exist.
const (
	TagTaskNotFound  = "TaskNotFoundError"
	TagBatchNotFound = "BatchNotFoundError"
)

// SeenTask is the optional body of POST /api/troupe/task/{id}/wait. With it, the wait ends
// as soon as the task differs from it, and after half a minute in any case.
type SeenTask struct {
	State  session.TaskState `json:"state"`
	Prompt string            `json:"promptID,omitempty"`
}
