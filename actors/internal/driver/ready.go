package driver

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Ready is what the caller must do after a step. The package comment gives the order.
type Ready struct {
	// Committed has events that are now synced.
	Committed *Commit

	Start []Runner
	// Leave tells runners to leave their trees to the keeper, and to end in [Left]. One whose
	// command is over may finish its work instead. A later Stop does not end their trees.
	Leave []RunnerID
	Stop  []RunnerID
	// Release names the trees that the keeper may forget.
	Release []string
	// Killed names the calls and jobs that a drain's Stop ends.
	Killed []ToolRun

	// WakeAt asks for a [Wake] at each of these times.
	WakeAt []session.Millis
	// Retry is the cause of a failure. It asks for a [Retry] input after a short delay.
	Retry error

	// Reply answers the request under way.
	Reply *Reply
	// Reverted answers the request that began a revert, and Erased those that began a
	// deletion. Both come long after the Reply to their command.
	Reverted, Erased *Reply

	Write Write
}

// Commit is a change of state, with the events that have made it.
type Commit struct {
	Events        []session.Event
	Before, After *lifecycle.State
}

// Reply is the answer to a request.
type Reply struct {
	// Err wraps [session.ErrUnavailable] if the journal has failed. The command may then
	// have been journaled all the same.
	Err error
	// State is the state right after the request.
	State *lifecycle.State
	// Events are those that the request has journaled.
	Events []session.Event
	// FoundWork says that an [Interrupt] has found work to stop.
	FoundWork bool
}

// Write is something to do with the journal.
type Write interface{ write() }

type (
	// Append appends events atomically, and waits for their sync. Its result is [Appended].
	Append struct {
		Events []session.Event
		After  *lifecycle.State
	}
	// ReadHead reads the journal's end, once no earlier append can land any more. Its
	// result is [Head].
	ReadHead struct{}
	// EraseJournal erases the session. Its result is [JournalErased].
	EraseJournal struct{}
)

func (Append) write()       {}
func (ReadHead) write()     {}
func (EraseJournal) write() {}
