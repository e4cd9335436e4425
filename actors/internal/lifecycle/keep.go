package lifecycle

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// UnderWay reports whether a host would do anything for the session unasked, or
// on a person's answer to an open request.
func (s *State) UnderWay() bool {
	return s.Exec != nil || s.Cancel != nil || s.woken() || s.background() || s.Reverting != nil
}

// Expired reports whether the session has had nothing to do, and has needed
// nobody, since before a moment.
func (s *State) Expired(before session.Millis) bool {
	return s.Last < before && !s.UnderWay() && s.Hold == nil && len(s.Inbox) == 0 && !s.Seeding
}

// Freeze is decided for a copy of a session in a backup or a repaired journal. The
// original has gone on, so whatever the copy would do next may have been done already.
// It leaves nothing [State.UnderWay], and no process for a recovery to end.
type Freeze struct{ Repair bool }

func (c Freeze) decide(d *decision) error {
	if !d.UnderWay() {
		return nil
	}
	origin, description := "restored from a backup of", "Restored from a backup"
	cause := "the session was restored from a backup that was taken before the call ended"
	if c.Repair {
		origin, description = "salvaged from a damaged journal at", "Salvaged from a damaged journal"
		cause = "the session was salvaged from a damaged journal, which does not show how the call ended"
	}
	reason := fmt.Sprintf("The session was %s %s, when work was under way. That work may have gone on.",
		origin, d.env.Now.Time().UTC().Format(time.RFC3339))
	f := failure(session.FailureUnknown, "%s", reason)
	if d.Reverting != nil {
		d.emit(session.RevertEnded{Revert: d.Reverting.Revert, Failure: f})
	}
	d.abandonStep(f, d.Step() != nil && d.Step().Streamed == nil, func(Call) session.Result {
		return failed(session.FailureUnknown, "The outcome of this call is unknown: %s. "+
			"It was not run again. Check its effects before you repeat it.", cause)
	})
	d.releaseChildren(true)
	for len(d.Jobs) > 0 {
		d.endJob(JobGone{Job: d.Jobs[0].ID})
	}
	d.notify(session.Input{
		Text:        reason + " This history does not show what was done afterwards, so check before you do anything that has effects.",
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
