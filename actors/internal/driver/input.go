package driver

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Env is what a step may know of the world.
type Env struct {
	// Env is for the decisions. The driver sets its Route from Reroute, before each one.
	lifecycle.Env
	// Leaving says that the host hands its sessions over, to another node or to its next
	// start. Draining without Leaving is a passive host, which never began any work.
	Leaving bool
	// HandOver says that a draining host leaves commands and jobs to the keeper, for the next
	// host on this node.
	HandOver bool
	// Overdue says that the drain's deadline has passed.
	Overdue bool
	// Titles says that the host writes titles for its sessions.
	Titles bool
}

// Input is something that has happened to the session.
type Input interface{ input() }

// These inputs are requests. Each gets one [Reply], before the driver stops asking for writes.
type (
	// Submit commits a client's command, after the backlog. If that fails, it is not
	// tried again: the client has been told.
	Submit struct{ Command lifecycle.Command }
	// Flush commits the backlog. After it the journal and the state agree, so the caller
	// may read the journal. The driver does nothing more until the next input, such as a [Look].
	Flush struct{}
	// Settle is Flush for an append in doubt alone. It leaves the backlog as it is.
	Settle struct{}
	// Interrupt stops the session's work, even if the journal cannot record that.
	Interrupt struct {
		Resume, Drop, All bool
		By                string
		// Spare is a runner that goes on: the slash command that has asked for the interrupt.
		Spare RunnerID
	}
)

// These inputs have nobody to answer.
type (
	// Recover begins recovery, unless that has begun.
	Recover struct {
		// Foreign says that the previous owner was another node, whose processes this one
		// cannot see end.
		Foreign bool
	}
	// Report queues a command for which no client waits.
	Report struct{ Command lifecycle.Command }
	// Wake has the session look at the clock, its children and its leftover jobs.
	Wake struct{}
	// Progress is the text so far of the stream under way.
	Progress lifecycle.Streaming
	// Retry tries again what has failed. See [Ready.Retry].
	Retry struct{}
	// Look brings no news. The driver looks at the [Env], in which a drain may have begun,
	// and goes on with a join.
	Look struct{}
)

// These inputs are the results of a [Write].
type (
	// Appended follows [Append]. After an error, the events may or may not be in the journal.
	Appended struct{ Err error }
	// Head follows [ReadHead].
	Head struct {
		Epoch, Next uint64
		Err         error
	}
	// JournalErased follows [EraseJournal].
	JournalErased struct{ Err error }
)

// Finished says that a runner and its finalizers have ended.
type Finished struct {
	Runner RunnerID
	// Outcome is nil if the runner has nothing to report.
	Outcome Outcome
	// Processes counts those that the finalizer has ended, and Killed those of them that
	// needed the KILL signal.
	Processes, Killed int
	// Parts is all the text that an [AskModel] runner has streamed.
	Parts []lifecycle.Part
}

// Outcome is how a runner's work has ended.
type Outcome interface{ outcome() }

type (
	// Reported is work that has ended in a command.
	Reported struct{ Command lifecycle.Command }
	// Failed is work that has returned an error, or has panicked.
	Failed struct {
		Err error
		// Usage is what a model call had cost by the time it was stopped.
		Usage session.Usage
		// Cut holds what a call's command had printed before the keeper lost it.
		Cut []lifecycle.CallFinished
		// Ended says that the processes of that command were seen to end.
		Ended bool
		// Unsaved says that a call has ended, and that no checkpoint has its files.
		Unsaved bool
	}
	// Left is a runner that has left its tree to the keeper. See [Ready.Leave].
	Left struct{}
	// Leftovers is the outcome of [EndLeftovers].
	Leftovers lifecycle.Recover
	// Cut is a tool call that a cancel has ended, with its output so far.
	Cut lifecycle.CallFinished
	// ChildInDoubt is a [PollChild] that has found the child unknown or quarantined.
	ChildInDoubt lifecycle.ChildEnded
	// ChildrenStopped is the outcome of [StopChildren].
	ChildrenStopped struct {
		Receipt session.Receipt
		// InDoubt describes a child whose work nobody saw end, if there is one.
		InDoubt string
	}
	// JobEnded is the outcome of [WatchJob] for a job that the model wants to hear of.
	JobEnded struct{ News *session.Input }
)

func (Submit) input()        {}
func (Flush) input()         {}
func (Settle) input()        {}
func (Interrupt) input()     {}
func (Recover) input()       {}
func (Report) input()        {}
func (Wake) input()          {}
func (Progress) input()      {}
func (Retry) input()         {}
func (Look) input()          {}
func (Appended) input()      {}
func (Head) input()          {}
func (JournalErased) input() {}
func (Finished) input()      {}

func (Reported) outcome()        {}
func (Failed) outcome()          {}
func (Left) outcome()            {}
func (Leftovers) outcome()       {}
func (Cut) outcome()             {}
func (ChildInDoubt) outcome()    {}
func (ChildrenStopped) outcome() {}
func (JobEnded) outcome()        {}
