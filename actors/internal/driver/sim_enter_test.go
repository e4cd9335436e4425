package driver_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// enter checks and folds an event that has reached the disk. cmd is its cause.
func (s *sim) enter(cmd lifecycle.Command, e session.Event) {
	s.must(e.Seq == s.ledger.next && e.Session == sessionID, ruleReplay, "the event is out of sequence")
	s.ledger.next, s.ledger.last = e.Seq+1, e.Time
	if s.ledger.order != nil {
		s.checkOrder(e)
	}
	if !s.enterSeat(e) && !s.enterBudget(e) && !s.enterInbox(cmd, e) && !s.enterExecution(e) && !s.enterStep(cmd, e) && !s.enterCall(cmd, e) && !s.enterStop(cmd, e) &&
		!s.enterChild(cmd, e) && !s.enterCompaction(e) && !s.enterRevert(cmd, e) && !s.enterSetting(e) && !s.enterReply(cmd, e) {
		panic(fmt.Sprintf("the ledger does not know the event %s", e.Data.EventType()))
	}
}

func (s *sim) enterInbox(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.Admitted:
		s.must(l.item(d.Item) == nil, ruleRetry, "the id was admitted before")
		if d.Digest == lifecycletest.NewsDigest {
			s.checkNews(cmd, d)
		} else {
			s.must(len(l.inbox) < s.env.MaxInbox, ruleLimits, "the inbox is overfull")
			s.must(!l.staged || l.reverting, ruleRevert, "a prompt leaves the revert staged")
		}
		it := &item{Admitted: d}
		l.items, l.inbox = append(l.items, it), append(l.inbox, it)
		if d.Wake {
			s.goOn(false)
		}
	case session.ExecutionRequested:
		l.item(d.Item).Wake = true
		s.goOn(false)
	case session.DeliveryChanged:
		it := l.item(d.Item)
		s.must(!d.Wake || l.held == "", ruleHold, "a change of delivery wakes a held session")
		it.Delivery, it.Wake, it.parked = d.Delivery, it.Wake || d.Wake, it.parked && !d.Wake
	case session.Dropped:
		s.takeItem(d.Item).dropped = true
	case session.Delivered:
		s.checkDelivery(l.item(d.Item))
		s.takeItem(d.Item).deliveries++
		if d.Kind == session.PromptItem || d.Kind == session.SyntheticItem {
			l.unanswered = true
			if d.Kind == session.PromptItem {
				l.steps, l.treeSteps, l.futile = 0, 0, 0
				l.lapses, l.owesAnswer = 0, true
			}
		} else {
			l.order = l.item(d.Item)
		}
	case session.Resumed:
		l.owed = l.owed || l.held != "" && l.cutShort
		if l.held == session.Quarantined {
			l.held, l.crashes = "", 0
		}
		s.goOn(true)
	default:
		return false
	}
	return true
}

func (s *sim) takeItem(id string) *item {
	l := &s.ledger
	i := slices.Index(l.inbox, l.item(id))
	s.must(i >= 0, ruleOnce, "the item is not pending")
	l.inbox = slices.Delete(l.inbox, i, i+1)
	return l.item(id)
}

// goOn is what a new prompt or a resume does to a hold and to parked input.
func (s *sim) goOn(wakeAll bool) {
	s.must(s.ledger.held != session.Quarantined, ruleHold, "a quarantine is lifted with no release")
	s.ledger.held, s.ledger.stopped = "", false
	for _, it := range s.ledger.inbox {
		it.Wake, it.parked = it.Wake || it.parked || wakeAll, false
	}
}

func (l *ledger) park(exceptSteering bool) {
	l.owed, l.stopped = false, true
	for _, it := range l.inbox {
		it.parked = !exceptSteering || it.Delivery != session.Steer
		it.Wake = !it.parked
	}
}

func (s *sim) enterExecution(e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.ExecutionStarted:
		s.must(l.execution == "", ruleOneExecution, "another execution is open")
		s.must(l.woken(), ruleWake, "nothing has asked for this execution")
		s.checkMayWork()
		l.lapsed, l.futile, l.compacted = lapsed{owesAnswer: l.owed}, 0, false
		l.execution, l.unanswered, l.owed, l.steps = d.Execution, l.owed, false, 0
		l.stopped = first(l.inbox, func(it *item) bool { return it.parked }) != nil
	case session.ExecutionEnded:
		s.must(l.execution == d.Execution && l.open == nil, ruleOneExecution, "the execution is not open, or its step still is")
		s.must(!l.cancelling || l.cancelled, ruleJoin, "the execution ends in the middle of a cancel")
		s.must((d.Outcome == session.Interrupted) == l.cancelled, ruleOneExecution, "interrupted is the outcome of a cancel, and of nothing else")
		s.must(d.Outcome != session.Succeeded || !l.unanswered && l.due == nil && !l.woken(), ruleOneExecution, "the execution succeeds with work left")
		s.checkAnswered(d)
		s.enterTurnEnd(d)
		if d.Failure != nil {
			s.must(d.Failure.Type != session.FailureCompaction || l.futile == futileCompactions, ruleCompaction, "it was still making room")
			spent := l.steps == s.env.MaxSteps || l.treeSteps == s.env.MaxTree.Steps
			s.must(d.Failure.Type != session.FailureStepLimit || spent, ruleLimits, "the turn had steps left")
			s.reached[d.Failure.Type]++
			l.stopped = l.stopped || strings.HasPrefix(d.Failure.Type, "limit.")
		}
		l.execution, l.suspended, l.cancelling, l.cancelled, l.all = "", false, false, false, false
		l.due, l.overflows = nil, 0
	default:
		return false
	}
	return true
}

func (s *sim) enterStep(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.StepStarted:
		s.checkStepStart(d, e.Time)
		if d.Attempt == 1 || d.Model != l.open.Model {
			l.trial = session.Trial{}
		}
		l.open = &step{StepStarted: d}
		if d.Attempt == 1 && !d.Manual {
			l.steps++
		}
	case session.Snapshotted:
		_, endsTurn := cmd.(lifecycle.StreamEnded)
		s.must(d.Start == l.open.Message && (l.open.snapshot == nil) == (d.End == "" || endsTurn), ruleSnapshot, "the start is another step's, or not the first")
		l.open.snapshot = &d.Snapshot
	case session.PartStarted:
		l.open.openParts++
	case session.PartEnded:
		l.open.openParts--
		if d.Text != "" {
			l.open.texts++
		}
	case session.RetryScheduled:
		s.checkRetry(d, lifecycletest.Between(e.Time, d.At))
		l.open.retryAt = d.At
	case session.StepStreamed:
		s.enterStreamed(d)
		l.open.streamed, l.open.cost = true, d.Usage.Output
	case session.StepEnded:
		l.spent += l.open.cost
		s.checkStepEnd(cmd, d)
		s.measure(d)
		if d.Failure == nil && !l.open.Manual {
			l.crashes, l.unanswered = 0, len(l.open.calls) > 0
			l.countReply()
		}
		if d.Discarded {
			l.steps--
		}
		l.open = nil
	default:
		return false
	}
	return true
}

func (s *sim) enterCall(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.ToolCalled:
		l.open.calls = append(l.open.calls, &call{ToolCalled: d})
	case session.ToolHooked:
		c := l.call(d.Call)
		s.must(!c.hooked && c.marker == "" && l.ready(c), ruleCallOrder, "the call is hooked twice, or out of turn")
		c.hooked = true
	case session.ToolStarted:
		c := l.call(d.Call)
		s.checkMayWork()
		s.must(c.marker == "" && l.ready(c), ruleCallOrder, "the call starts twice, or out of turn")
		c.marker = d.Marker
	case session.ToolSettled:
		s.checkSaved(cmd, d)
		s.checkSettlement(cmd, d)
		l.call(d.Call).settled = true
	case session.Asked:
		l.call(d.Call).request = &d.Request
	case session.Answered:
		c := l.findCall(func(c *call) bool { return c.request != nil && c.request.ID == d.Request })
		s.must(c != nil, ruleSettleOnce, "the request is not open")
		c.request, c.refused, l.open.kept = nil, d.Answer.Decision == session.Reject, true
	case session.JobStarted:
		l.jobs = append(l.jobs, d.ID)
	case session.JobEnded:
		i := slices.Index(l.jobs, d.Job)
		s.must(i >= 0 && !s.running(func(r *runner) bool { return r.job == d.Job }), ruleBackground, "the job has ended before, or still runs")
		l.jobs = slices.Delete(l.jobs, i, i+1)
	default:
		return false
	}
	return true
}

func (s *sim) enterStop(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.CancelRequested:
		l.cancelling, l.all = true, l.all || d.All
		l.park(d.Steering)
	case session.Cancelled:
		s.checkCancelled(cmd, d.Receipt)
		l.cancelling, l.cancelled, l.all = l.execution != "", l.execution != "", false
	case session.Suspended:
		s.must(!s.running((*runner).works), ruleJoin, "the execution is suspended while its work runs")
		l.suspended = true
	case session.Recovered:
		s.must(d.Crash != l.suspended, ruleRecovery, "a crash and a clean shutdown are mixed up")
		l.suspended = false
		switch {
		case d.Crash && !d.Reattached:
			l.crashes++
		case d.Crash:
			s.countReattach(d)
		}
	case session.Held:
		l.cutShort = d.State == session.Unknown && !l.cancelling && (l.owed || l.execution != "" && l.unanswered)
		s.must(d.Unfinished == l.cutShort, ruleHold, "a resume would go on with the wrong turn, or with none")
		l.held, l.cancelling, l.all = d.State, false, false
		l.park(false)
	case session.DeleteRequested:
		l.deleting = true
	default:
		return false
	}
	return true
}
