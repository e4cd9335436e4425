package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// advanceAll is the turn loop. It makes moves until the session has to wait.
func (d *decision) advanceAll() {
	moved := true
	for moved {
		moved = d.advance()
	}
}

// advance makes the next move that needs no runner, person or timer, and reports
// whether there was one. The first case that matches wins.
func (d *decision) advance() bool {
	d.chargeAccrued()
	step := d.Step()
	switch {
	case d.Cancel != nil && d.Cancel.Joined:
		d.endExecution(session.Interrupted, nil)
	case d.Cancel != nil, d.Hold != nil, d.Deleting, d.Reverting != nil:
		return false
	case step != nil && step.done():
		d.finishStep()
	case d.executionDone():
		if len(d.Meter.Unbilled) > 0 && !d.env.Draining {
			return false // A parent must have a child's spending before it has its result.
		}
		d.endExecution(session.Succeeded, nil)
	case d.env.Draining:
		return false
	case d.Staged != nil && d.woken():
		d.commitRevert() // This may remove the unfinished turn that a resume has asked for.
	case d.Exec == nil && d.woken():
		d.emit(session.ExecutionStarted{Execution: d.newUUID().String(), Node: d.env.Node})
	case d.lacksSeat():
		d.queue()
		return false
	case d.Queued() != nil:
		d.emit(session.Seated{})
	case !d.stepDue() && d.Paused() == nil:
		return false
	case d.env.Route.Stale:
		d.wantsRoute = true
		return false
	default:
		return d.startAttempt()
	}
	return true
}

// startAttempt starts the step or the retry that is due, and reports whether the budgets allowed it.
func (d *decision) startAttempt() bool {
	hasRoom := d.enforceBudgets()
	switch step := d.Step(); {
	case !hasRoom:
		return false
	case !d.stepDue():
		return false // The clock has gone back during a pause, so the retry needs its timer again.
	case d.lacksSeat(): // It has given its seat up during a pause.
	case step == nil:
		d.nextStep()
	case step.Compaction:
		d.startCompaction(step.Message, step.Retry.Attempt, step.Manual)
	case d.isNews(d.env.Route.Notice):
		// A retry repeats its request, so only a new step can have the note before it.
		d.discardStep("The step begins again, since its workspace has changed.")
	default:
		d.startStep(step.Message, step.Retry.Attempt)
	}
	return true
}

// executionDone reports whether the open execution has nothing left to do.
func (s *State) executionDone() bool {
	if s.Exec == nil || s.Exec.Step != nil {
		return false
	}
	return !s.Exec.Continue && s.Exec.Compact == nil && !s.woken()
}

// stepDue reports whether a step, or another attempt at one, is the next move.
func (d *decision) stepDue() bool {
	step := d.Step()
	if step == nil {
		return d.Exec != nil
	}
	return step.Retry != nil && step.Retry.At <= d.env.Now
}

// done reports whether the model has finished and every call has settled.
func (step *Step) done() bool {
	return step.Streamed != nil && !slices.ContainsFunc(step.Calls, func(c Call) bool { return !c.Settled })
}

// nextStep delivers pending input and starts a step, unless the turn has reached a limit.
func (d *decision) nextStep() {
	if due := d.Exec.Compact; due != nil {
		d.startCompaction(d.newID("msg_"), 1, due.Manual)
		return
	}
	if !d.compactsFirst() { // Otherwise a summary would take the note's place.
		d.tell(d.env.Route.Notice)
	}
	carriedOut := d.deliver()
	if carriedOut {
		return
	}
	switch {
	case d.Exec.Repeats.Length >= d.env.MaxRepeats:
		d.endExecution(session.Failed, failure(session.FailureLoop,
			"The model made the same calls with the same results %d times in a row (limits.repeats).", d.Exec.Repeats.Length))
	case d.Exec.Polls.Length >= pollsPerRepeat*d.env.MaxRepeats:
		d.endExecution(session.Failed, failure(session.FailureLoop,
			"The model made the same calls %d times in a row (%d times limits.repeats).", d.Exec.Polls.Length, pollsPerRepeat))
	case d.Exec.Steps >= d.env.MaxSteps:
		d.endExecution(session.Failed, failure(session.FailureStepLimit,
			"The turn reached its limit of %d steps (limits.steps).", d.Exec.Steps))
	case d.Tree.Used.Steps >= d.env.MaxTree.Steps:
		d.endExecution(session.Failed, d.treeLimitFailure(session.TreeSteps))
	case d.autoCompacts() && d.contextFull():
		d.makeRoom()
	default:
		d.startStep(d.newID("msg_"), 1)
	}
}

func (d *decision) startStep(message string, attempt int) {
	d.emit(session.StepStarted{Message: message, Attempt: attempt, Agent: d.env.Route.Agent, Model: d.model()})
}

func (d *decision) endStep(f *session.Failure, discard bool) {
	step := d.Step()
	if step.Compaction {
		d.endCompaction(session.CompactionEnded{Failure: f, Discarded: discard})
		return
	}
	ended := session.StepEnded{Message: step.Message, Failure: f, Discarded: discard, Snapshot: step.Snapshot}
	if s := step.Streamed; s != nil {
		ended.Finish = s.Finish
		ended.RawFinish = s.RawFinish
		ended.Usage = s.Usage
	}
	ended.Total = d.Info.Usage.Plus(ended.Usage)
	d.emit(ended)
}

// abandonStep closes the open step, if any, with its parts, approvals and calls. Each
// call that has not settled gets its result from resultOf.
func (d *decision) abandonStep(f *session.Failure, discard bool, resultOf func(Call) session.Result) {
	if d.Step() == nil {
		return
	}
	d.retractParts()
	d.withdrawRequests()
	d.releaseChildren(false)
	for _, c := range d.calls() {
		if !c.Settled {
			d.settle(c.ID, resultOf(c))
		}
	}
	d.endStep(f, discard)
}

func (d *decision) endExecution(outcome session.Outcome, f *session.Failure) {
	d.emit(session.ExecutionEnded{Execution: d.Exec.ID, Message: d.newID("msg_"), Outcome: outcome, Failure: f})
	// A turn that succeeds has had its checkpoint with its last reply or call.
	if d.env.Route.CheckedOut && outcome != session.Succeeded && !d.Deleting && !d.env.Draining {
		d.effects = append(d.effects, SaveFiles{})
	}
}

func failure(kind, format string, args ...any) *session.Failure {
	return &session.Failure{Type: kind, Message: fmt.Sprintf(format, args...)}
}

func failed(kind, format string, args ...any) session.Result {
	return session.Result{Failure: failure(kind, format, args...)}
}
