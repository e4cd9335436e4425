package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Interrupt cancels the session's work, if it has any.
type Interrupt struct {
	// Resume goes on with steering input afterwards, Drop discards pending
	// input, and All ends background work too.
	Resume, Drop, All bool
	By                string `json:",omitempty"`
	// Unjournaled says that there is work to join that no event shows: a prompt
	// in preparation, or runners that the caller is stopping already.
	Unjournaled bool
}

// Interrupts reports whether c finds anything to stop in s.
func (c Interrupt) Interrupts(s *State) bool {
	return s.Phase().Busy() || c.Unjournaled || (c.All && s.background())
}

func (c Interrupt) decide(d *decision) error {
	interrupts := c.Interrupts(d.State)
	request := session.CancelRequested{Steering: c.Resume && d.Hold == nil, All: c.All, By: c.By}
	for c.Drop && len(d.Inbox) > 0 {
		d.emit(session.Dropped{Item: d.Inbox[0].ID})
		request.Dropped++
	}
	if interrupts {
		d.cancel(request, c.Unjournaled || (c.All && d.background()))
	}
	return nil
}

// Delete cancels all of the session's work, and then erases it.
type Delete struct{ By string }

func (c Delete) decide(d *decision) error {
	if !d.Deleting {
		d.emit(session.DeleteRequested(c))
	}
	// The caller may have a prompt in preparation, so there is always a join.
	d.cancel(session.CancelRequested{All: true, By: c.By}, true)
	return nil
}

// cancel journals the request. If there is nothing to join, it finishes the cancel at once.
// otherWork says that there is work to join besides that of the execution.
func (d *decision) cancel(request session.CancelRequested, otherWork bool) {
	join := otherWork || d.Cancel != nil || d.hasWork() || d.InDoubt() != nil || len(d.Dependents(false)) > 0
	d.emit(request)
	d.withdrawRequests()
	if join {
		d.effects = append(d.effects, Stop{All: d.Cancel.All})
	} else {
		d.finishCancel(Joined{})
	}
}

// Joined reports that all the work that was told to stop has ended. The caller
// stops work for a [Stop], for its own drain, and when it has lost a runner.
type Joined struct {
	// Epoch is that of the owner whose work has ended.
	Epoch uint64
	// Stream is the model's stream that was cut, with the text so far.
	Stream *Streaming
	// Usage counts the replies that arrived despite the stop, and are not used.
	Usage session.Usage
	// Finished holds the calls that completed despite the stop, and Cut those that it
	// has cut short, with their output so far.
	Finished, Cut []CallFinished
	// Left says that the command of the call in doubt goes on under the keeper, for the next host.
	Left bool
	// Gone holds the jobs that have ended.
	Gone []JobGone
	// Snapshot is the step's snapshot, extended by the workspace as it is after the stop.
	Snapshot *session.Snapshot
	// Processes, Killed and Prompts are for the receipt.
	Processes, Killed, Prompts int
	// Lost is set if the join began because the outcome of some work is unknown, and says why.
	Lost string
	// Ended says that what was lost is a command, whose processes were seen to end.
	Ended bool
}

func (c Joined) decide(d *decision) error {
	expected := d.Cancel != nil || c.Lost != "" || d.env.Draining
	if c.Epoch != d.env.Epoch || !expected {
		return ErrStale
	}
	d.chargeUnused(c.Usage)
	if c.Stream != nil && d.Streaming(c.Stream.Ticket) {
		d.recordParts(c.Stream.Parts, true)
	}
	for _, f := range c.Finished {
		if d.awaitsResult(f.Ticket) {
			d.finishCall(f)
		}
	}
	for _, cut := range c.Cut {
		d.tell(cut.Notice)
	}
	d.recordSnapshot(c.Snapshot)
	for _, job := range c.Gone {
		d.endJob(job)
	}
	switch {
	case c.Ended && d.env.ContinueUnknown && d.Exec != nil && d.Cancel == nil && !d.Deleting:
		// It counts as a crash, so that a command which kills its keeper is not tried for ever.
		d.emit(session.Recovered{Crash: true, Node: d.env.Node})
		d.hold(session.Unknown, c.Lost, c.Cut...)
		d.continueUnasked(true)
	case c.Lost != "" && d.Exec != nil:
		d.hold(session.Unknown, c.Lost, c.Cut...)
	case d.Cancel != nil:
		d.finishCancel(c)
	default:
		d.suspend(c)
	}
	return nil
}

// awaitsResult reports whether t names an unsettled call of the open step's current attempt.
func (d *decision) awaitsResult(t Ticket) bool {
	if t.Epoch != d.env.Epoch || !d.Step().isAttempt(t) {
		return false
	}
	call := d.call(t.Call)
	return call != nil && !call.Settled
}

// finishCancel settles what the work left open, and writes the receipt.
func (d *decision) finishCancel(j Joined) {
	d.releaseChildren(d.Cancel.All)
	receipt := session.Receipt{
		Requested:  d.Cancel.Since,
		Joined:     d.env.Now,
		Stream:     j.Stream != nil,
		Processes:  j.Processes,
		Killed:     j.Killed,
		Prompts:    j.Prompts,
		Parked:     d.parked(),
		Dropped:    d.Cancel.Dropped,
		Background: slices.Clone(d.Jobs),
		Subagents:  d.Dependents(true),
	}
	d.abandonStep(failure(session.FailureAborted, "Step interrupted"), false, func(c Call) session.Result {
		ref := session.CallRef{ID: c.ID, Tool: c.Tool}
		cut := reportOn(c, j.Cut)
		// A repeatable call has no start event, so only its runner's report shows that it ran.
		started := c.mayHaveEffects() || (c.Repeatable && cut != nil)
		if !started {
			receipt.Skipped = append(receipt.Skipped, ref)
			return skippedResult(c)
		}
		receipt.Stopped = append(receipt.Stopped, ref)
		return stoppedResult(cut)
	})
	d.emit(session.Cancelled{Receipt: receipt})
}

func reportOn(c Call, reports []CallFinished) *CallFinished {
	return find(reports, func(f *CallFinished) bool { return f.Call == c.ID })
}

// skippedResult is the result of a call that a cancel has kept from starting.
func skippedResult(c Call) session.Result {
	if c.Declined {
		return failed(session.FailureAborted, callDeclined)
	}
	return failed(session.FailureAborted, callSkipped)
}

// What the model is told of such a call.
const (
	callDeclined = "The user declined this call, so it did not run."
	callSkipped  = "The turn was interrupted before this call started."
)

// WasSkipped reports whether a call's failure says that a cancel has kept it from starting.
func WasSkipped(f *session.Failure) bool {
	return f.Type == session.FailureAborted && (f.Message == callDeclined || f.Message == callSkipped)
}

// stoppedResult is the result of a call that a cancel has cut short. cut is its runner's report, or nil.
func stoppedResult(cut *CallFinished) session.Result {
	result := failed(session.FailureAborted, "The call was interrupted while it ran, and may have done part of its work.")
	if cut == nil {
		return result
	}
	result.Output = cut.Result.Output
	if cut.Result.Failure != nil {
		result.Failure = cut.Result.Failure
	}
	return result
}

// background reports whether any work would outlive a plain interrupt.
func (s *State) background() bool { return len(s.Jobs) > 0 || len(s.Children) > 0 }

// parked counts the parked items in the inbox.
func (s *State) parked() (n int) {
	for _, it := range s.Inbox {
		if it.Parked {
			n++
		}
	}
	return n
}
