package driver_test

import (
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// decision is what Decide has made of a command. The ledger does not hold its events yet.
type decision struct {
	lifecycle.Decision
	cmd lifecycle.Command
	err error
}

func (v decision) has(match func(session.Event) bool) bool {
	return slices.ContainsFunc(v.Events, match)
}

func (v decision) held() session.State {
	if i := slices.IndexFunc(v.Events, is[session.Held]); i >= 0 {
		return v.Events[i].Data.(session.Held).State
	}
	return ""
}

// checkDecision holds a decision to what its command promises.
func (s *sim) checkDecision(v decision) {
	l, cmd, err := &s.ledger, v.cmd, v.err
	switch cmd.(type) {
	case lifecycle.Adopt, lifecycle.Register, lifecycle.Detach,
		lifecycle.Admit, lifecycle.Change, lifecycle.DropItem, lifecycle.ChangeDelivery, lifecycle.Interrupt, lifecycle.Resume, lifecycle.Answer,
		lifecycle.Switch, lifecycle.Instruct, lifecycle.View, lifecycle.BeginRevert, lifecycle.CommitRevert:
		gone := l.deleting || l.seeding
		s.must(errors.Is(err, session.ErrNotFound) == gone, ruleDelete, "a session exists for clients from its seeding to its deletion")
		if gone {
			return
		}
	}
	switch c := cmd.(type) {
	case lifecycle.Admit:
		s.checkAdmit(c, v)
	case lifecycle.Interrupt:
		s.checkInterrupt(c, v)
	case lifecycle.Resume:
		s.must((err != nil) == (l.held == session.Quarantined && !c.Release), ruleHold, "a release is needed for a quarantine, and for nothing else")
	case lifecycle.Answer:
		bare := err == nil && c.Answer.Decision == session.Reject && c.Answer.Feedback == ""
		s.must(bare == v.has(is[session.CancelRequested]), ruleInterrupt, "a bare refusal cancels, and no other answer does")
	case lifecycle.Recover:
		s.checkRecovery(c, v)
	case lifecycle.Joined:
		doubtful := c.Lost != "" && l.execution != ""
		if call := l.inDoubt(); call != nil && !l.cancelling && !c.Left {
			doubtful = doubtful || !slices.ContainsFunc(c.Finished, func(f lifecycle.CallFinished) bool { return f.Call == call.Call.ID })
		}
		s.must(doubtful == (v.held() == session.Unknown), ruleDoubt, "the join misstates what is known")
	case lifecycle.CallFinished:
		s.must(err == nil || l.cancelling, ruleSettles, "a current result is refused")
		if err != nil { // It had queued behind a cancel whose append was in doubt.
			s.results = slices.DeleteFunc(s.results, func(f lifecycle.CallFinished) bool { return f.Call == c.Call })
		}
	case lifecycle.Streaming, lifecycle.StreamEnded, lifecycle.CallHooked, lifecycle.CallAsks, lifecycle.CallCleared, lifecycle.Summarised:
		s.must(err == nil || l.cancelling, ruleSettles, "a current report is refused")
	case lifecycle.StreamFailed:
		s.checkFailure(c, v)
	case lifecycle.CallDelegates:
		s.checkDelegates(v)
	case lifecycle.ChildEnded:
		s.must((err == nil) == (l.child(c.Prompt) != nil && !l.cancelling), ruleChild, "the first result is refused, or another is taken")
		s.must(err != nil || v.has(is[session.ToolSettled]) || v.has(is[session.Admitted]), ruleChild, "the result does not share the append")
	case lifecycle.BeginRevert, lifecycle.CommitRevert:
		s.must(errors.Is(err, session.ErrBusy) == (l.phase().Busy() || l.reverting), ruleRevert, "it misjudges whether the session is busy")
	case lifecycle.TitleWritten:
		s.must(v.has(is[session.Titled]) || v.has(is[session.Wasted]) || c.Usage == (session.Usage{}), ruleSpend, "a late title is free")
		if !v.has(is[session.Titled]) && c.Title != "" {
			s.must(l.title != "", ruleSetting, "the first title is refused")
			s.reach("late title")
		}
	}
	if _, ended := cmd.(lifecycle.ChildEnded); !ended && v.has(is[session.DelegationEnded]) {
		s.must(v.has(is[session.Cancelled]) || v.held() != "", ruleChild, "a child is let go with no cancel and no hold")
	}
	if s.env.Draining {
		s.must(!v.has(is[session.ExecutionStarted]) && !v.has(is[session.StepStarted]) && !v.has(is[session.ToolStarted]) &&
			!v.has(is[session.CompactionStarted]), ruleDrain, "work is journaled")
		s.must(!slices.ContainsFunc(v.Effects, isWork), ruleDrain, "work is started")
	}
}

func isWork(effect lifecycle.Effect) bool {
	switch e := effect.(type) {
	case lifecycle.RunCall:
		return !e.Reattach
	case lifecycle.AskModel, lifecycle.Summarise, lifecycle.PollChild, lifecycle.Bill, lifecycle.SaveFiles:
		return true
	}
	return false
}

func (s *sim) checkAdmit(c lifecycle.Admit, v decision) {
	l := &s.ledger
	switch prior := l.item(c.Item); {
	case prior != nil && prior.Digest != c.Digest:
		s.must(errors.Is(v.err, session.ErrConflict) && len(v.Events) == 0, ruleConflict, "other content was accepted under a used id")
		s.reach("conflict")
	case prior != nil:
		wakes := c.Wake && slices.Contains(l.inbox, prior) && !prior.Wake && !prior.parked
		s.must(v.err == nil && v.has(is[session.ExecutionRequested]) == wakes, ruleRetry, "the retry is refused, or wakes wrongly")
	case l.refusal(c.Firing) != "":
		s.must(errors.Is(v.err, session.ErrBusy), ruleFiring, "it is taken")
		s.reach("firing refused: " + l.refusal(c.Firing))
	case l.held == session.Quarantined:
		s.must(errors.Is(v.err, session.ErrConflict), ruleHold, "a quarantined session takes a prompt")
	case len(l.inbox) >= s.env.MaxInbox:
		s.must(errors.Is(v.err, session.ErrLimit), ruleLimits, "a full inbox takes a prompt")
		s.reach("full inbox")
	default:
		s.must(v.err == nil, ruleAcknowledged, "the prompt is refused")
		moved := c.Kind == session.MoveItem && v.has(is[session.Switched])
		// Only a user's prompt gives the tree new steps.
		outOfSteps := c.Kind == session.SyntheticItem && l.treeSteps == s.env.MaxTree.Steps && v.has(is[session.ExecutionEnded])
		s.must(!c.Wake || v.After.Phase().Busy() || moved || outOfSteps, ruleAcknowledged, "the prompt leaves the session idle")
	}
}

func (s *sim) checkInterrupt(c lifecycle.Interrupt, v decision) {
	l := &s.ledger
	besides := c.Unjournaled || c.All && len(l.jobs)+len(l.children) > 0
	busy := l.phase().Busy() || besides
	s.must(v.err == nil && v.has(is[session.CancelRequested]) == busy && c.Interrupts(s.state) == busy, ruleInterrupt, "it misjudges whether there is work")
	s.must(!c.Drop || len(v.After.Inbox) == 0, ruleInterrupt, "input is not dropped")
	switch {
	case besides || l.foreground() != nil || l.inDoubt() != nil || s.running((*runner).works):
		s.must(!v.has(is[session.Cancelled]), ruleJoin, "the cancel is done before the work was even signalled")
		s.must(slices.Contains(v.Effects, lifecycle.Effect(lifecycle.Stop{All: c.All || l.all})), ruleInterrupt, "the work is not signalled")
	case busy && !l.cancelling && (!s.env.Draining || l.suspended):
		s.must(v.has(is[session.Cancelled]), ruleInterrupt, "with nothing in flight, the cancel takes more than one append")
	}
}

const (
	rowCancelling = "recovery: cancelling"
	rowCancelled  = "recovery: cancelled"
	rowReattached = "recovery: a command that the keeper holds"
	rowInDoubt    = "recovery: a tool in doubt"
	rowContinued  = "recovery: a tool in doubt, continued unasked"
	rowWaiting    = "recovery: waiting"
	rowCrashLoop  = "recovery: a third crash"
	rowTooOld     = "recovery: too old"
	rowRepeated   = "recovery: a step to repeat"
	rowRunning    = "recovery: a turn to go on with"
	rowWake       = "recovery: a pending wake"
	rowDeleting   = "recovery: a deletion"
	rowSeeding    = "recovery: half a fork or import"
	rowNothing    = "recovery: nothing to do"
)

var recoveryRows = []string{
	rowCancelling, rowCancelled, rowInDoubt, rowContinued, rowWaiting, rowCrashLoop, rowTooOld, rowRepeated, rowRunning, rowWake,
	rowDeleting, rowSeeding, rowNothing,
}

// recoveryRow returns the row that the ledger matches, and the hold that it calls for.
func (s *sim) recoveryRow(c lifecycle.Recover) (string, session.State) {
	l := &s.ledger
	running := l.execution != "" && !l.cancelled
	switch {
	case l.cancelling && !l.cancelled:
		return rowCancelling, session.Quarantined
	case l.deleting:
		return rowDeleting, ""
	case l.seeding:
		return rowSeeding, ""
	case l.inDoubt() != nil && slices.Contains(c.Held, l.inDoubt().marker):
		return rowReattached, ""
	case l.inDoubt() != nil && s.env.ContinueUnknown && c.Ended && (l.crashes < 2 || l.suspended && l.crashes < 3):
		return rowContinued, session.Unknown
	case l.inDoubt() != nil:
		return rowInDoubt, session.Unknown
	case l.phase() == session.Waiting:
		return rowWaiting, ""
	case running && !l.suspended && l.crashes >= 2:
		return rowCrashLoop, session.Quarantined
	case (running || l.woken()) && !l.waits() && lifecycletest.Between(l.last, s.env.Now) > s.env.MaxAge:
		return rowTooOld, session.Unknown
	case l.open != nil && !l.open.kept && !l.waits() && l.findCall(func(c *call) bool { return !c.Repeatable }) == nil:
		return rowRepeated, ""
	case running:
		return rowRunning, ""
	case l.woken():
		return rowWake, ""
	}
	return rowNothing, ""
}

func (s *sim) checkRecovery(c lifecycle.Recover, v decision) {
	l := &s.ledger
	row, hold := s.recoveryRow(c)
	s.reach(row)
	s.must(v.err == nil && v.held() == hold, ruleRecovery, "the hold is wrong")
	s.must(v.has(is[session.Resumed]) == (row == rowContinued), ruleRecovery, "it goes on unasked, or fails to")
	for _, job := range l.jobs {
		ends := v.has(func(e session.Event) bool { return e.Data == session.JobEnded{Job: job} })
		s.must(ends == (c.Ended && !slices.Contains(c.Held, job)), ruleBackground, "jobs end when they were seen to, and only then")
	}
	markers := slices.Clone(l.jobs)
	if call := l.inDoubt(); call != nil {
		markers = slices.Insert(markers, 0, call.marker)
	}
	s.must(slices.Equal(s.state.Markers(), markers), ruleRecovery, "the wrong processes were ended")
	if l.cancelled {
		s.reach(rowCancelled)
		s.must(v.has(is[session.ExecutionEnded]), ruleRecovery, "the cancelled execution is not cleared")
	}
	if l.reverting {
		s.reach("revert finished by recovery")
	}
	closed := v.has(is[session.StepEnded]) || v.has(is[session.CompactionEnded])
	switch row {
	case rowSeeding:
		s.must(v.After.Deleting, ruleRecovery, "half a transcript is kept")
	case rowWaiting:
		s.must(!v.has(is[session.Answered]) && !closed, ruleRecovery, "the wait is cut short")
	case rowRepeated, rowRunning:
		s.must(v.has(is[session.Recovered]) && closed == (row == rowRepeated), ruleRecovery, "the step is wrongly kept or closed")
	}
}
