package lifecycle

import (
	"cmp"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Interrupt cancels the session's work, if it has any.
type Interrupt struct {
	// Resume goes on with steering input afterwards, Drop discards pending
	// input, and All ends background work too.
	Resume, Drop, All bool
	// Unjournaled says that there is work to join that no event shows: a prompt
	// in preparation, or runners that the caller is stopping already.
	Unjournaled bool
}

// Interrupts reports whether c finds anything to stop in s.
func (c Interrupt) Interrupts(s *State) bool {
	return s.Phase().Busy() || c.Unjournaled || c.All && s.background()
}

func (c Interrupt) decide(d *decision) error {
	interrupts := c.Interrupts(d.State)
	request := session.CancelRequested{Steering: c.Resume && d.Hold == nil, All: c.All}
	for c.Drop && len(d.Inbox) > 0 {
		d.emit(session.Dropped{Item: d.Inbox[0].ID})
		request.Dropped++
	}
	if interrupts {
		d.cancel(request, c.Unjournaled || c.All && d.background())
	}
	return nil
}

// Delete cancels all of the session's work, and then erases it.
type Delete struct{}

func (Delete) decide(d *decision) error {
	if !d.Deleting {
		d.emit(session.DeleteRequested{})
	}
	// The caller may have a prompt in preparation, so there is always a join.
	d.cancel(session.CancelRequested{All: true}, true)
	return nil
}

// cancel journals the request. It finishes the cancel at once only if there is
// nothing to join: no work of the execution's, and none besides.
func (d *decision) cancel(request session.CancelRequested, besides bool) {
	join := besides || d.Cancel != nil || len(d.work(d.env.Epoch)) > 0 || len(d.Dependents(false)) > 0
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
	// Usage is that of the replies which arrived all the same, and are not used.
	Usage session.Usage
	// Finished holds the calls that ran to their end all the same, and Cut the
	// others that were running, with their output so far.
	Finished, Cut []CallFinished
	// Gone holds the jobs that have ended.
	Gone []JobGone
	// Snapshot is the step's, with the workspace as the stopped work has left it.
	Snapshot *session.Snapshot
	// Processes, Killed and Prompts are for the receipt.
	Processes, Killed, Prompts int
	// Lost says why nobody knows what became of some work, if that began the join.
	Lost string
}

func (c Joined) decide(d *decision) error {
	if c.Epoch != d.env.Epoch || d.Cancel == nil && c.Lost == "" && !d.env.Draining {
		return ErrStale
	}
	d.waste(c.Usage)
	if c.Stream != nil && d.Streaming(c.Stream.Ticket) {
		d.recordParts(c.Stream.Parts, true)
	}
	for _, f := range c.Finished {
		if call := d.call(f.Call); d.owns(f.Ticket) && call != nil && !call.Settled {
			d.finishCall(f)
		}
	}
	d.recordSnapshot(c.Snapshot)
	for _, job := range c.Gone {
		d.endJob(job)
	}
	switch {
	case c.Lost != "" && d.Exec != nil:
		d.hold(session.Unknown, c.Lost)
	case d.Cancel != nil:
		d.finishCancel(c)
	default:
		d.suspend()
	}
	return nil
}

// owns reports whether t belongs to the open attempt of the open step.
func (d *decision) owns(t Ticket) bool {
	step := d.Step()
	return step != nil && t.Epoch == d.env.Epoch && t.Message == step.Message && t.Attempt == step.Attempt
}

// finishCancel settles what the work left open, and writes the receipt.
func (d *decision) finishCancel(j Joined) {
	d.releaseChildren(d.Cancel.All)
	receipt := session.Receipt{
		Requested: d.Cancel.Since, Joined: d.env.Now,
		Stream:    j.Stream != nil,
		Processes: j.Processes, Killed: j.Killed, Prompts: j.Prompts,
		Parked: d.parked(), Dropped: d.Cancel.Dropped,
		Background: slices.Clone(d.Jobs), Subagents: d.Dependents(true),
	}
	d.abandonStep(failure(session.FailureAborted, "Step interrupted"), false, func(c Call) session.Result {
		ref := session.CallRef{ID: c.ID, Tool: c.Tool}
		cut := find(j.Cut, func(f *CallFinished) bool { return f.Call == c.ID })
		if c.Marker == "" && !c.Delegated && (cut == nil || !c.Repeatable) {
			receipt.Skipped = append(receipt.Skipped, ref)
			if c.Declined {
				return failed(session.FailureAborted, "The user declined this call, so it did not run.")
			}
			return failed(session.FailureAborted, "The turn was interrupted before this call started.")
		}
		receipt.Stopped = append(receipt.Stopped, ref)
		result := failed(session.FailureAborted, "The call was interrupted while it ran, and may have done part of its work.")
		if cut != nil {
			result.Output, result.Failure = cut.Result.Output, cmp.Or(cut.Result.Failure, result.Failure)
		}
		return result
	})
	d.emit(session.Cancelled{Receipt: receipt})
}

// background reports whether any work would outlive a plain interrupt.
func (s *State) background() bool { return len(s.Jobs) > 0 || len(s.Children) > 0 }

func (s *State) parked() (n int) {
	for _, it := range s.Inbox {
		if it.Parked {
			n++
		}
	}
	return n
}
