package driver

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// RunnerID names a runner among those of one driver. It is never zero.
type RunnerID uint64

// Runner is one stretch of slow work.
type Runner struct {
	ID   RunnerID
	Work Work
	// State is the state that has called for the work.
	State *lifecycle.State
	// Durable says that the work is on a tree which the keeper holds until it is released.
	Durable bool
}

// Work is what a runner does. Any work may end in [Failed].
type Work interface{ work() }

// The work of a turn. Each ends in [Reported], and a tool call may end in [Cut].
type (
	// AskModel streams one attempt at a step.
	AskModel lifecycle.AskModel
	// Summarise makes one attempt at a compaction.
	Summarise lifecycle.Summarise
	// RunCall does one stretch of a tool call.
	RunCall lifecycle.RunCall
)

// The work beside a turn.
type (
	// Prepare gets a prompt ready for its admission. See [Driver.StartPreparing].
	Prepare struct{}
	// FindRoute reads the files that choose the next step's agent and model.
	FindRoute struct{}
	// WriteTitle asks a model for a title, and reports [lifecycle.TitleWritten].
	WriteTitle struct{ Model session.ModelRef }
	// Bill sends charges to other accounts, and reports [lifecycle.Billed].
	Bill lifecycle.Bill
	// RestoreFiles changes the files of a revert.
	RestoreFiles lifecycle.RestoreFiles
	// SaveFiles takes a checkpoint after a turn that was cut short.
	SaveFiles struct{}
	// WatchJob waits for the end of the processes that a call has left running.
	WatchJob struct {
		Job session.Job
		// Call is the runner whose process tree this one takes over. It is zero if this one
		// reattaches to the tree.
		Call RunnerID
	}
)

// The work on subagents.
type (
	// PollChild starts a child or looks at it. If its turn is over, the outcome is
	// [Reported] or [ChildInDoubt].
	PollChild lifecycle.PollChild
	// StopChildren cancels children for a join, and ends in [ChildrenStopped].
	StopChildren struct {
		Children []string
		// All ends their background work too.
		All bool
	}
	// DismissChildren cancels children whose results recovery has given up on.
	DismissChildren struct{ Children []string }
	// EraseChildren deletes the children of a session that is being deleted.
	EraseChildren struct{}
)

// The work on what a previous owner has left.
type (
	// EndLeftovers ends process trees, and the children of a cancel that was under way. It
	// ends in [Leftovers].
	EndLeftovers struct {
		Markers []string
		// Spare lists those of Markers that go on if the keeper holds them.
		Spare []string
		StopChildren
	}
	// EndStrayJob tries again to end a job that has survived EndLeftovers.
	EndStrayJob struct{ Job string }
)

func (AskModel) work()        {}
func (Summarise) work()       {}
func (RunCall) work()         {}
func (Prepare) work()         {}
func (FindRoute) work()       {}
func (WriteTitle) work()      {}
func (Bill) work()            {}
func (RestoreFiles) work()    {}
func (SaveFiles) work()       {}
func (WatchJob) work()        {}
func (PollChild) work()       {}
func (StopChildren) work()    {}
func (DismissChildren) work() {}
func (EraseChildren) work()   {}
func (EndLeftovers) work()    {}
func (EndStrayJob) work()     {}
