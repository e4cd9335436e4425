package lifecycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// MaxCrashes in a row, with no step completed, quarantine a session.
const MaxCrashes = 3

// Recover is a new owner's first command. It is the recovery table: the first
// row that matches wins. Deciding it again after a crash is safe.
type Recover struct {
	// Ended says that all the processes of [State.Markers] were seen to end.
	Ended bool
}

func (c Recover) decide(d *decision) error {
	age := time.Duration(d.env.Now-d.Last) * time.Millisecond
	if d.clocked() {
		d.charge(session.Spend{}) // The time since the last event is not known to have been work.
	}
	for c.Ended && len(d.Jobs) > 0 {
		d.endJob(JobGone{Job: d.Jobs[0].ID})
	}
	if d.Cancel != nil && d.Cancel.Joined {
		d.endExecution(session.Interrupted, nil)
	}
	switch {
	case d.Cancel != nil:
		d.hold(session.Quarantined, "The host stopped during a cancel, so nobody saw the work end.")
	case d.Deleting:
	case d.Seeding:
		d.emit(session.DeleteRequested{})
	case d.inDoubt() != nil:
		d.emit(session.Recovered{Crash: true, Node: d.env.Node})
		d.hold(session.Unknown, "The host stopped while a tool was running.")
		d.continueUnasked(c.Ended)
	case d.blocked():
	case d.Exec != nil && !d.Exec.Suspended && d.Crashes+1 >= MaxCrashes:
		d.hold(session.Quarantined, fmt.Sprintf("The host crashed %d times in a row during this session's step.", MaxCrashes))
	case (d.Exec != nil || d.woken()) && !d.waiting() && age > d.env.MaxAge:
		d.hold(session.Unknown, fmt.Sprintf("The work was left %v ago, which is more than recovery.max_age.", age.Round(time.Second)))
	case d.Exec != nil:
		d.emit(session.Recovered{Crash: !d.Exec.Suspended, Node: d.env.Node})
		if d.repeatable() {
			d.abandonStep(failure(session.FailureAborted, "The host stopped during this step, which is repeated."), true, unfinished)
		}
	}
	return nil
}

// suspend leaves the open execution to the next owner, once its work has ended.
func (d *decision) suspend() {
	switch {
	case d.inDoubt() != nil:
		d.hold(session.Unknown, "The host shut down, and a tool was killed at the drain's deadline.")
		d.continueUnasked(true)
	case d.Exec != nil && !d.Exec.Suspended && !d.blocked():
		if step := d.Step(); step != nil && step.Streamed == nil {
			d.abandonStep(failure(session.FailureAborted, "The host shut down during this step, which is repeated."), true, unfinished)
		}
		for d.advance() {
		}
		if d.Exec != nil {
			d.emit(session.Suspended{})
		}
	}
}

// repeatable reports whether the open step can be thrown away and asked for
// again, with no effect, no request and no person's answer lost.
func (s *State) repeatable() bool {
	step := s.Step()
	return step != nil && !step.Kept && (!step.Manual || step.Compaction) && !s.waiting() &&
		!slices.ContainsFunc(step.Calls, func(c Call) bool { return !c.Repeatable })
}

// hold fails the open execution, if any, and leaves the session to a person.
func (d *decision) hold(state session.State, reason string) {
	if c := d.inDoubt(); c != nil {
		reason += fmt.Sprintf(" The %s call %s may or may not have taken effect.", c.Tool, c.ID)
	}
	if d.Cancel != nil {
		d.releaseChildren(d.Cancel.All)
	}
	f := failure(session.FailureUnknown, "%s %s", reason, nextStep(state, d.Info.ID))
	if state == session.Quarantined {
		f.Type = session.FailureQuarantined
	}
	// A turn that was being cancelled, or whose model had finished, is not one to go on with.
	goOn := state == session.Unknown && d.Cancel == nil && (d.Exec != nil && d.Exec.Continue || d.Owed)
	d.abandonStep(f, d.Step() != nil && d.Step().Streamed == nil, unfinished)
	d.emit(session.Held{State: state, Reason: reason, Unfinished: goOn})
	if d.Exec != nil {
		d.endExecution(session.Failed, f)
	}
}

// unfinished is the result of a call whose runner is gone. It tells the model
// what is in doubt.
func unfinished(c Call) session.Result {
	if c.Marker == "" && !c.Delegated {
		return failed(session.FailureAborted, "The host stopped before this call could finish. It had no effect.")
	}
	return failed(session.FailureUnknown, "The outcome of this call is unknown: it was cut off while it ran, "+
		"and may have done all, part or none of its work. It was not run again. Check its effects before you repeat it.")
}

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
}

func (c Resume) decide(d *decision) error {
	if d.quarantined() && !c.Release {
		return d.quarantineError()
	}
	parked := slices.ContainsFunc(d.Inbox, func(it Item) bool { return !it.Wake })
	if d.Hold != nil || d.Misconfigured != "" || parked {
		d.emit(session.Resumed{})
	}
	return nil
}

func (s *State) quarantined() bool { return s.Hold != nil && s.Hold.State == session.Quarantined }

func (s *State) quarantineError() error {
	return fmt.Errorf("%w: session %s is quarantined. %s %s",
		session.ErrConflict, s.Info.ID, s.Hold.Reason, nextStep(session.Quarantined, s.Info.ID))
}
