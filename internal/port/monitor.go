package port

import (
	"context"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// Monitor is what a server puts beside a host's work. In a cluster, it hears only
// of the work of its own node.
type Monitor struct {
	Observers []Observer
	// Announce, if set, is called before a session's events are appended to the
	// journal. If it fails they are not, and the host tries again.
	Announce func(Journal, *session.Info, []session.Event) error
}

// Inside is what a server may see of a host, beyond what its clients do.
type Inside interface {
	// Vitals may return some of them with an error. Active is nil then.
	Vitals(ctx context.Context) (Vitals, error)
	Journal() Journal
	// Replay visits a session's events, and does not wake it.
	Replay(id string, from uint64, visit func(session.Event) bool) error
	// Ancestors returns a session's parent, that one's parent, and so on. It asks no
	// session and no other node, so it may be called while events are published.
	Ancestors(id string) []string
	// Hide adds to the secrets that are taken out of tools' results, and by Redact.
	Hide(password string)
	Redact(text string) string
}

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
	// Cluster is nil outside of one.
	Cluster *Status
}
