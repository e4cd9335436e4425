package port

import (
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Observer is told of work that has ended. Its methods are called from many
// goroutines, some of them sessions' actors, so they must not block.
type Observer interface {
	// Prompted follows a client's prompt, with the reason if it was refused.
	Prompted(took time.Duration, refusal error)
	// Appended follows an append, whose events may be in doubt if it has failed.
	Appended(events []session.Event, took time.Duration, err error)
	Turn(Turn)
	Request(Request)
	Call(Call)
}

// Work is a stretch of a session's work. It holds no text of a user, model or tool.
type Work struct {
	Session, Execution string
	Start, End         time.Time
	Outcome            session.Outcome
	// Failure is the type of the [session.Failure], if the work has failed.
	Failure string
}

// Turn is an execution, which may have begun on another host.
type Turn struct {
	Work
	Parent, Agent string
}

// Request is one attempt to get a reply from a model.
type Request struct {
	Work
	Model session.ModelRef
	// First is when the reply's first text came, if it had any.
	First  time.Time
	Finish session.Finish
	Usage  session.Usage
}

// Call is a tool call that has a result.
type Call struct {
	Work
	// Tool is empty if the model has named none that exists.
	ID, Tool string
}

// Vitals are a host's load at one moment.
type Vitals struct {
	Resident, Runners int
	// Active counts the sessions with a turn that is not over, and Asking those of
	// them that wait for a person's answer.
	Active        map[session.State]int
	Asking, Stuck int
	Ready         bool
	Overloaded    bool
	// FreeBytes is negative if the file system does not tell.
	FreeBytes int64
	// Plugins are counted once for each directory. FailedGuards are those of the failed
	// ones that check tool calls, and PluginRestarts only grows.
	PluginProcesses, FailedPlugins, FailedGuards, PluginRestarts int
	Workspaces                                                   WorkspaceVitals
	// Cluster is nil outside of one.
	Cluster *Status
}

// WorkspaceVitals are the figures on a node's managed workspaces. All but OnDisk only grow.
type WorkspaceVitals struct {
	OnDisk                                           int
	Checkpoints, CheckpointBytes, CheckpointFailures int64
	Rebuilds, Evictions                              int64
}
