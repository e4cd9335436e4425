package lifecycle

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// UnderWay reports whether the session has unfinished work: anything that a host would
// go on with by itself, or after an approval.
func (s *State) UnderWay() bool {
	return s.Exec != nil || s.Cancel != nil || s.woken() || s.background() || s.Reverting != nil
}

// Expired reports whether retention may delete the session: its last event is older than
// before, it has nothing to do, and it needs no person.
func (s *State) Expired(before session.Millis) bool {
	return s.Last < before && !s.UnderWay() && s.Hold == nil && len(s.Inbox) == 0 && !s.Seeding
}

// Freeze stops the copy of a session in a backup or a repaired journal. The original may
// have gone on, so whatever the copy would do next may have been done already.
// Afterwards nothing is [State.UnderWay], and recovery has no process to end.
type Freeze struct{ Repair bool }

func (c Freeze) decide(d *decision) error {
	if !d.UnderWay() {
		return nil
	}
	origin := "restored from a backup of"
	description := "Restored from a backup"
	cause := "the session was restored from a backup that was taken before the call ended"
	if c.Repair {
		origin = "salvaged from a damaged journal at"
		description = "Salvaged from a damaged journal"
		cause = "the session was salvaged from a damaged journal, which does not show how the call ended"
	}
	reason := fmt.Sprintf("The session was %s %s, when work was under way. That work may have gone on.",
		origin, d.env.Now.Time().UTC().Format(time.RFC3339))
	f := failure(session.FailureUnknown, "%s", reason)
	if d.Reverting != nil {
		d.emit(session.RevertEnded{Revert: d.Reverting.Revert, Failure: f})
	}
	d.abandonStep(f, d.awaitsModel(), func(Call) session.Result {
		return failed(session.FailureUnknown, "The outcome of this call is unknown: %s. "+
			"It was not run again. Check its effects before you repeat it.", cause)
	})
	d.releaseChildren(true)
	for len(d.Jobs) > 0 {
		d.endJob(JobGone{Job: d.Jobs[0].ID})
	}
	d.notify(session.Input{
		Text: reason + " This history does not show what was done afterwards, " +
			"so check before you do anything that has effects.",
		Description: description,
	}, false)
	switch {
	case d.Hold == nil:
		d.hold(session.Unknown, reason)
	case d.UnderWay():
		d.hold(d.Hold.State, d.Hold.Reason)
	}
	return nil
}
