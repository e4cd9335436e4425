package driver_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// checkpoints is the world's side of a managed workspace. It survives the host.
type checkpoints struct {
	managed bool
	// saveFaults is the chance, in percent, that a call gets no checkpoint.
	saveFaults int
	rebuilds   int
	// saved holds the calls whose files are in a checkpoint.
	saved []string
}

// checkout is the side that is in memory.
type checkout struct {
	opened bool
	// unsaved is the latest call whose checkpoint has failed.
	unsaved string
	// saveDue says that a turn was cut short, and that no save has begun since.
	saveDue bool
}

var errCheckpoint = errors.New("its checkpoint has failed")

var checkoutGoals = []string{
	"call saved", "call unsaved", "stopped call unsaved", "reattached call unsaved", "stopped call panics",
	"files saved", "save stopped", "note: checkout", "note: unsaved", "note reverted",
}

func (s *sim) chooseWorkspace() {
	s.managed = s.chance(75)
	s.saveFaults = pick(s, 0, 20, 60)
}

// rebuild has the checkout made anew, which only a route's runner finds out.
func (s *sim) rebuild() {
	if s.managed && !s.running((*runner).works) {
		s.rebuilds++
		s.opened, s.staleRoute = false, true
	}
}

// stopCall interrupts a call with effects, which a fair mix seldom does. At times a hand-over to
// a failing disk comes first, so that the call ends while the append of another join is in doubt.
func (s *sim) stopCall() {
	r := first(s.runners, func(r *runner) bool { return r.call.Marker != "" && !r.asked })
	if !s.managed || r == nil {
		return
	}
	if !r.durable || s.env.Draining || s.chance(50) {
		s.interrupt()
		return
	}
	usual := s.faults
	s.faults = 100
	s.handOverCommand(r)
	if s.driver != nil && !s.crashed {
		s.endRunner()
	}
	s.faults = usual
}

func (s *sim) checkoutNotice() *lifecycle.Notice {
	if !s.opened || s.rebuilds == 0 {
		return nil
	}
	return &lifecycle.Notice{Cause: session.CauseCheckout, Subjects: []string{"root", strconv.Itoa(s.rebuilds)}}
}

// someNotice names a file that a checkpoint lacks, now and then.
func (s *sim) someNotice() *lifecycle.Notice {
	if s.chance(70) {
		return nil
	}
	return &lifecycle.Notice{Cause: session.CauseUnsaved, Subjects: []string{pick(s, "pipe", "socket", "large")}}
}

// withFiles adds to a report what its runner has found of a managed workspace.
func (s *sim) withFiles(report lifecycle.Command) lifecycle.Command {
	if !s.managed {
		return report
	}
	switch r := report.(type) {
	case lifecycle.CallCleared:
		r.Notice = s.someNotice()
		return r
	case lifecycle.CallFinished:
		r.Notice = s.someNotice()
		return r
	case lifecycle.StreamEnded:
		if len(r.Calls) == 0 {
			r.Snapshot, r.Notice = &session.Snapshot{Start: r.Message, End: r.Message}, s.someNotice()
		}
		return r
	}
	return report
}

// checkpoint is the last that a call's runner does. It returns what becomes of its outcome.
func (s *sim) checkpoint(r *runner, outcome driver.Outcome) driver.Outcome {
	_, left := outcome.(driver.Left)
	if !s.managed || r.call.Marker == "" || left {
		return outcome
	}
	id := r.ticket.Call
	if s.settling || !s.chance(s.saveFaults) {
		s.saved = append(s.saved, id)
		s.reach("call saved")
		return outcome
	}
	s.results = slices.DeleteFunc(s.results, func(f lifecycle.CallFinished) bool { return f.Call == id })
	s.unsaved = id
	switch {
	case r.asked && s.chance(30):
		s.reach("stopped call panics")
		return driver.Failed{Err: errCheckpoint}
	case r.asked:
		s.reach("stopped call unsaved")
	case r.call.Reattach:
		s.reach("reattached call unsaved")
	default:
		s.reach("call unsaved")
	}
	return driver.Failed{Err: errCheckpoint, Cut: []lifecycle.CallFinished{soFar(r.ticket)}, Unsaved: true}
}

// checkSaved is for a call that is settled.
func (s *sim) checkSaved(cmd lifecycle.Command, d session.ToolSettled) {
	if !s.managed || !slices.Contains(s.performed, d.Call) || slices.Contains(s.saved, d.Call) {
		return
	}
	f := d.Result.Failure
	s.must(f != nil && f.Type == session.FailureUnknown, ruleCheckpoint, "the call is settled, and no checkpoint has its files")
	if j, joined := cmd.(lifecycle.Joined); joined && s.unsaved == d.Call {
		s.must(strings.Contains(j.Lost, errCheckpoint.Error()), ruleCheckpoint, "the cause is lost")
	}
}

func (s *sim) startSave() {
	s.must(s.managed && !s.running(ofKind(saving)), ruleSave, "a plain directory is saved, or a workspace twice at once")
	s.saveDue = false
}

func (s *sim) endSave(r *runner) {
	if !r.asked {
		s.reach("files saved")
		return
	}
	s.reach("save stopped")
	s.saveDue = false // What has stopped it takes a checkpoint of its own, or needs none.
}

// enterTurnEnd is for an execution that has ended.
func (s *sim) enterTurnEnd(d session.ExecutionEnded) {
	s.saveDue = s.saveDue || s.opened && d.Outcome != session.Succeeded && !s.ledger.deleting && !s.env.Draining
}

func (l *ledger) wasTold(subject string) bool {
	return slices.ContainsFunc(l.told, func(t lifecycle.Told) bool { return t.Subject == subject })
}

func (s *sim) enterSubjects(seq uint64, subjects []string) {
	l := &s.ledger
	for _, subject := range subjects {
		s.must(!l.wasTold(subject), ruleNotice, "it is told twice")
		l.told = append(l.told, lifecycle.Told{Subject: subject, Seq: seq})
	}
}

// forgetReverted is for a revert that is committed, and takes notes away.
func (s *sim) forgetReverted() {
	l := &s.ledger
	if i := slices.IndexFunc(l.told, func(t lifecycle.Told) bool { return t.Seq >= l.stagedAt }); i >= 0 {
		l.told = l.told[:i]
		s.reach("note reverted")
	}
}

// checkTold is for a notice, or nil, that must be in the journal by now.
func (s *sim) checkTold(n *lifecycle.Notice) {
	if n == nil {
		return
	}
	for _, subject := range n.Subjects {
		s.must(s.ledger.wasTold(subject), ruleNotice, "it has not been told")
	}
}
