package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// MaxCrashes is the number of crashes in a row, with no step completed, that quarantines a session.
const MaxCrashes = 3

// Recover is a new owner's first command. It is the recovery table: the first
// row that matches wins. Deciding it again after a crash is safe.
type Recover struct {
	// Held lists the trees of [State.Reattachable] that the keeper holds and has not
	// killed, and Running those of them whose command is running.
	Held, Running []string
	// Ended says that all the other processes of [State.Markers] were seen to end.
	Ended bool
	// Cut holds what the call in doubt had printed, if its command was killed.
	Cut []CallFinished
}

func (c Recover) decide(d *decision) error {
	age := time.Duration(d.env.Now-d.Last) * time.Millisecond
	if d.clocked() {
		d.charge() // The time since the last event is not known to have been work.
	}
	for _, job := range slices.Clone(d.Jobs) {
		if c.Ended && !slices.Contains(c.Held, job.ID) {
			d.endJob(JobGone{Job: job.ID})
		}
	}
	if d.Cancel != nil && d.Cancel.Joined {
		d.endExecution(session.Interrupted, nil)
	}
	crashed := d.Exec != nil && !d.Exec.Suspended
	unfinishedTurn := d.Exec != nil || d.woken()
	switch {
	case d.Cancel != nil:
		d.hold(session.Quarantined, "The host stopped during a cancel, so nobody saw the work end.", c.Cut...)
	case d.Deleting: // The erasure goes on.
	case d.Seeding: // A fork or an import was cut short.
		d.emit(session.DeleteRequested{})
	case c.holdsCall(d.State):
		c.reattach(d)
	case d.InDoubt() != nil:
		d.emit(session.Recovered{Crash: crashed, Node: d.env.Node})
		d.hold(session.Unknown, "The host stopped while a tool was running.", c.Cut...)
		d.continueUnasked(c.Ended)
	case d.blocked(): // It goes on waiting.
	case crashed && d.Crashes+1 >= MaxCrashes:
		reason := fmt.Sprintf("The host crashed %d times in a row during this session's step.", MaxCrashes)
		d.hold(session.Quarantined, reason)
	case unfinishedTurn && !d.waiting() && age > d.env.MaxAge:
		reason := fmt.Sprintf("The work was left %v ago, which is more than recovery.max_age.", age.Round(time.Second))
		d.hold(session.Unknown, reason)
	case d.Exec != nil:
		d.emit(session.Recovered{Crash: crashed, Node: d.env.Node})
		if d.repeatable() {
			d.discardStep("The host stopped during this step, which is repeated.")
		}
	}
	return nil
}

// suspend leaves the open execution to the next owner, once its work has ended or is left to the keeper.
func (d *decision) suspend(j Joined) {
	switch {
	case d.InDoubt() != nil && !j.Left:
		d.hold(session.Unknown, "The host shut down, and a tool was killed at the drain's deadline.", j.Cut...)
		d.continueUnasked(true)
	case d.Exec != nil && !d.Exec.Suspended && !d.blocked():
		if d.awaitsModel() {
			d.discardStep("The host shut down during this step, which is repeated.")
		}
		d.advanceAll()
		if d.Exec != nil {
			d.emit(session.Suspended{})
		}
	}
}

// discardStep closes the open step so that it is repeated, and models never see it.
func (d *decision) discardStep(reason string) {
	d.abandonStep(failure(session.FailureAborted, "%s", reason), true, unfinished)
}

// awaitsModel reports whether a step is open and the model has not finished its reply.
func (s *State) awaitsModel() bool { return s.Step() != nil && s.Step().Streamed == nil }

// repeatable reports whether the open step can be discarded and repeated without losing
// an effect, an open approval or a person's answer.
func (s *State) repeatable() bool {
	step := s.Step()
	if step == nil || step.Kept || s.waiting() {
		return false
	}
	if step.Manual && !step.Compaction {
		return false // It is a user's own command, so no model would make the call again.
	}
	return !slices.ContainsFunc(step.Calls, func(c Call) bool { return !c.Repeatable })
}

// hold fails the open execution, if any, and makes the session unknown or quarantined.
// The calls in cut keep their output so far.
func (d *decision) hold(state session.State, reason string, cut ...CallFinished) {
	if c := d.InDoubt(); c != nil {
		reason += fmt.Sprintf(" The %s call %s may or may not have taken effect.", c.Tool, c.ID)
	}
	if d.Cancel != nil {
		d.releaseChildren(d.Cancel.All)
	}
	f := failure(session.FailureUnknown, "%s %s", reason, HoldAdvice(state, d.Info.ID))
	if state == session.Quarantined {
		f.Type = session.FailureQuarantined
	}
	// A resume does not continue a turn that was being cancelled, or whose model had finished.
	unanswered := d.Owed || (d.Exec != nil && d.Exec.Continue)
	resumable := state == session.Unknown && d.Cancel == nil && unanswered
	d.abandonStep(f, d.awaitsModel(), func(c Call) session.Result {
		result := unfinished(c)
		if report := reportOn(c, cut); report != nil && c.mayHaveEffects() {
			result.Output = report.Result.Output
		}
		return result
	})
	d.emit(session.Held{State: state, Reason: reason, Unfinished: resumable})
	if d.Exec != nil {
		d.endExecution(session.Failed, f)
	}
}

// unfinished is the result of a call whose runner is gone. It tells the model
// what is in doubt.
func unfinished(c Call) session.Result {
	if !c.mayHaveEffects() {
		return failed(session.FailureAborted, "The host stopped before this call could finish. It had no effect.")
	}
	return failed(session.FailureUnknown, "The outcome of this call is unknown: it was cut off while it ran, "+
		"and may have done all, part or none of its work. It was not run again. Check its effects before you repeat it.")
}

// continueUnasked resumes an unknown session if the policy says so and its processes have ended.
func (d *decision) continueUnasked(ended bool) {
	if d.env.ContinueUnknown && ended && d.Crashes < MaxCrashes {
		d.emit(session.Resumed{Unasked: true})
	}
}

// Resume lifts a hold, wakes pending input, and goes on with a turn that a config
// file has stopped.
type Resume struct {
	// Release is needed to lift a quarantine.
	Release bool
	By      string `json:",omitempty"`
}

func (c Resume) decide(d *decision) error {
	if d.quarantined() && !c.Release {
		return d.quarantineError()
	}
	pending := slices.ContainsFunc(d.Inbox, func(it Item) bool { return !it.Wake })
	if d.Hold != nil || d.Misconfigured != "" || pending {
		d.emit(session.Resumed{By: c.By})
	}
	return nil
}

func (s *State) quarantined() bool { return s.Hold != nil && s.Hold.State == session.Quarantined }

func (s *State) quarantineError() error {
	return fmt.Errorf("%w: session %s is quarantined. %s %s",
		session.ErrConflict, s.Info.ID, s.Hold.Reason, HoldAdvice(session.Quarantined, s.Info.ID))
}

// HoldAdvice says how a person lets an unknown or quarantined session go on. It is part
// of the failure that is journaled with the hold.
func HoldAdvice(state session.State, id string) string {
	if state == session.Quarantined {
		return fmt.Sprintf("Check the workspace, then release the session with `troupe session resume --release %s`.", id)
	}
	return fmt.Sprintf("Check the workspace, then send a prompt or run `troupe session resume %s`.", id)
}
