package driver_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

type rule string

const (
	ruleAcknowledged rule = "an acknowledged prompt is on disk"
	ruleOnce         rule = "a prompt is delivered once, unless it is dropped"
	ruleRetry        rule = "an exact retry does no more than ask for one wake"
	ruleConflict     rule = "a conflict changes nothing"
	ruleWake         rule = "only a prompt or a resume wakes a session"
	ruleOrder        rule = "input is delivered in journal order, at its boundary"
	ruleOneExecution rule = "one execution at a time, with one true ending"
	ruleStale        rule = "a stale report is refused"
	ruleJournalFirst rule = "journal first, act second"
	ruleResolve      rule = "an append in doubt is resolved before the next decision"
	ruleCallOrder    rule = "calls with effects run alone, in order, and once"
	ruleHistory      rule = "the history is well formed, and keeps what happened"
	ruleInterrupt    rule = "an interrupt cancels all the work that there is"
	ruleJoin         rule = "nothing says that work has stopped before the join"
	ruleSettleOnce   rule = "a call or a request is settled once"
	ruleDoubt        rule = "an effect in doubt, or a lost runner, is called unknown"
	ruleReattach     rule = "a command or a job that the keeper holds goes on"
	ruleNoProcess    rule = "no process is left that nobody looks after"
	ruleRelease      rule = "every tree is released, and only after the sync of its result"
	ruleHold         rule = "a hold lasts until a person lifts it"
	ruleBackground   rule = "background work is on record until it ends"
	ruleChild        rule = "a child's result comes once, unless a cancel or a hold lets it go"
	ruleNews         rule = "news wakes a session, unless it was stopped or has a revert"
	ruleCompaction   rule = "a compaction comes when it is due, and only then"
	ruleReply        rule = "a cut or empty reply ends in an answer or a failure"
	ruleRefusal      rule = "an attachment is withheld only if a trial without it is accepted"
	ruleSnapshot     rule = "a step keeps its first start and its latest end"
	ruleCheckpoint   rule = "a call with effects is settled after its checkpoint, or as unknown"
	ruleSave         rule = "the files of a turn that was cut short are saved"
	ruleNotice       rule = "a notice is told once, before the step or the result that needs it"
	ruleFiring       rule = "a firing decides nothing for a person, and does not pile up"
	ruleRevert       rule = "a revert and an execution never overlap"
	ruleSetting      rule = "a step runs as the session is set, and a title replaces none"
	ruleDelete       rule = "delete is cancel, join, erase"
	ruleRecovery     rule = "the first row of the recovery table that matches wins"
	ruleDrain        rule = "a drain starts nothing, and is no crash"
	ruleStatus       rule = "the status and the recovery index follow the journal"
	ruleLimits       rule = "limits hold"
	ruleSeat         rule = "no step starts without a seat, and a free one lets the work go on"
	ruleBudget       rule = "no step starts beyond a budget, and a raise lets the work go on"
	ruleSpend        rule = "spend is neither lost nor counted twice"
	ruleFallback     rule = "a fallback takes over when retries are spent"
	ruleReplay       rule = "the state is the replay of the journal"
	ruleSettles      rule = "work that is owed gets done"
	ruleNoPanic      rule = "nothing panics"
)

type violation struct {
	rule   rule
	detail string
}

func (v *violation) String() string { return fmt.Sprintf("broken rule: %s: %s", v.rule, v.detail) }

func (s *sim) must(holds bool, r rule, detail string) {
	if !holds {
		panic(&violation{r, detail})
	}
}

func (s *sim) checkMayWork() {
	l := &s.ledger
	s.must(!l.cancelling, ruleJoin, "work starts during a cancel")
	s.must(l.held == "", ruleHold, "work starts during a hold")
	s.must(!l.deleting, ruleDelete, "work starts during a deletion")
	s.must(!l.staged && !l.reverting, ruleRevert, "work starts while a revert is staged or changes files")
}

func (s *sim) acknowledge(p session.Admitted) {
	s.must(s.ledger.item(p.Item) != nil, ruleAcknowledged, "the journal lacks it")
	s.acknowledged = append(s.acknowledged, p.Item)
}

func (s *sim) checkDelivery(it *item) {
	l := &s.ledger
	s.checkMayWork()
	s.must(slices.Contains(l.inbox, it), ruleOnce, "the item is not pending")
	s.must(l.execution != "" && l.open == nil, ruleOrder, "this is no step boundary")
	s.must(l.due == nil, ruleCompaction, "input overtakes it")
	due := l.steering()
	if due == nil && !l.unanswered {
		due = first(l.inbox, func(it *item) bool { return !it.parked })
	}
	s.must(it == due, ruleOrder, "the item is parked, or its turn has not come")
}

func (l *ledger) steering() *item {
	return first(l.inbox, func(it *item) bool { return !it.parked && it.Delivery == session.Steer })
}

func (s *sim) checkStepStart(d session.StepStarted, now session.Millis) {
	l := &s.ledger
	s.must((d.Manual || d.Model == l.model()) && d.Agent == l.selected.Agent, ruleSetting, "the step has an earlier agent or model")
	s.checkAttempt(d.Message, d.Attempt, now)
	if !d.Manual {
		s.checkTold(s.checkoutNotice())
	}
	if d.Attempt > 1 || d.Manual {
		return
	}
	s.must(l.due == nil && !s.full(), ruleCompaction, "a step overtakes it")
	s.must(l.unanswered, ruleHistory, "the model has nothing to answer")
	s.must(l.steering() == nil, ruleOrder, "steering input has missed its boundary")
	s.must(l.steps < s.env.MaxSteps, ruleLimits, "the turn has too many steps")
	s.must(l.lapses <= reminders || !l.owesAnswer, ruleReply, "the model is asked again too often")
	s.countTreeStep()
}

// checkAttempt is for a step or a compaction.
func (s *sim) checkAttempt(message string, attempt int, now session.Millis) {
	l := &s.ledger
	s.checkMayWork()
	s.checkAffords()
	if attempt == 1 {
		s.must(l.execution != "" && l.open == nil, ruleOneExecution, "the step has no execution, or is not its only one")
		return
	}
	s.must(l.retryAt() != 0 && l.retryAt() <= now, ruleLimits, "the retry is not due")
	s.must(message == l.open.Message && attempt == l.open.Attempt+1, ruleHistory, "the retry is not the step's next attempt")
}

func (s *sim) checkRetry(d session.RetryScheduled, delay time.Duration) {
	if d.Trial != nil {
		s.enterTrial(*d.Trial)
		return
	}
	if s.ledger.tries(d.Message, d.Attempt) == 1 {
		return // A fallback has its first attempt at once.
	}
	s.must(s.ledger.tries(d.Message, d.Attempt) <= s.env.MaxAttempts, ruleLimits, "the step has too many attempts")
	s.must(s.env.MinRetryDelay <= delay && delay <= s.env.MaxRetryDelay, ruleLimits, "the delay is out of bounds")
	asked := d.Failure.RetryAfterMs
	s.must(asked <= delay.Milliseconds() || asked > s.env.MaxRetryDelay.Milliseconds(), ruleLimits, "the retry is sooner than the provider asked")
	s.must(s.ledger.open.openParts == 0, ruleHistory, "the failed attempt has an open part")
}

func (s *sim) checkStepEnd(cmd lifecycle.Command, d session.StepEnded) {
	l := &s.ledger
	s.must(!s.running((*runner).works), ruleJoin, "the step ends while its work runs")
	s.must(l.open != nil && l.open.Message == d.Message, ruleHistory, "the step is not open")
	s.must(l.open.openParts == 0 && l.findCall(func(c *call) bool { return !c.settled || c.request != nil }) == nil,
		ruleHistory, "a part, a call or a request outlives its step")
	s.must(!d.Discarded || !l.open.kept && l.findCall(func(c *call) bool { return c.marker != "" }) == nil,
		ruleHistory, "a step with an effect, a child or a person's answer is discarded")
	s.must(l.foreground() == nil, ruleChild, "a foreground child outlives its step")
	s.must(same(d.Snapshot, l.open.snapshot), ruleSnapshot, "the step ends with another")
	s.must(d.Total.Output == l.spent, ruleHistory, "the usage does not add up")
	_, crashed := cmd.(lifecycle.Recover)
	overflowed := d.Discarded && d.Failure.Type == session.FailureOverflow
	if !crashed && !overflowed && l.retryAt() == 0 && s.written.Message == d.Message && s.written.Attempt == l.open.Attempt {
		s.must(l.open.texts == len(s.written.Parts), ruleHistory, "the step has lost text")
	}
}

func (s *sim) checkSettlement(cmd lifecycle.Command, d session.ToolSettled) {
	c := s.ledger.call(d.Call)
	s.must(c != nil && !c.settled, ruleSettleOnce, "the call has a result already")
	s.must(!s.running(func(r *runner) bool { return r.ticket.Call == d.Call }), ruleJoin, "the call is settled while it runs")
	if i := slices.IndexFunc(s.results, func(f lifecycle.CallFinished) bool { return f.Call == d.Call }); i >= 0 {
		s.must(same(&d.Result, &s.results[i].Result), ruleHistory, "the call's real result is lost")
		s.checkTold(s.results[i].Notice)
		return
	}
	if c == s.ledger.cutCall() {
		s.must(d.Result.Failure != nil && d.Result.Failure.Type == session.FailureToolCut, ruleReply, "the model is not told of the cut")
		s.reach("cut call")
		return
	}
	switch cmd := cmd.(type) {
	case lifecycle.CallDelegates:
		return
	case lifecycle.ChildEnded:
		s.checkChildSettles(cmd, d)
		return
	}
	j, joined := cmd.(lifecycle.Joined)
	seenToStop := joined && j.Lost == "" && s.ledger.cancelling
	unknown := d.Result.Failure != nil && d.Result.Failure.Type == session.FailureUnknown
	s.must(unknown == ((c.marker != "" || c.delegated) && !seenToStop), ruleDoubt, "the result misstates what is known of the call")
	if unknown {
		s.checkUnknown(cmd, c, d.Result)
	}
	s.must(!s.held(c.marker) || s.trees[c.marker].state != treeRunning, ruleNoProcess, "the call is settled while its command runs")
}

func (s *sim) checkCancelled(cmd lifecycle.Command, r session.Receipt) {
	l := &s.ledger
	s.must(l.cancelling && !l.cancelled && l.open == nil, ruleJoin, "no cancel is under way, or its step is still open")
	s.must(!s.running(func(r *runner) bool {
		return r.works() || l.all && r.kind == watching
	}),
		ruleJoin, "the work still runs")
	for _, job := range l.jobs {
		s.must(!l.all || slices.Contains(s.survivors, job), ruleBackground, "a stop of all work has not tried to end a job")
	}
	j, _ := cmd.(lifecycle.Joined)
	s.must(j.Lost == "" || l.execution == "", ruleDoubt, "a lost runner counts as cancelled")
	s.must(l.foreground() == nil && (!l.all || len(l.children) == 0), ruleJoin, "a child that was to stop is still awaited")
	s.must(len(r.Background) == len(l.jobs) && len(r.Subagents) == len(l.children), ruleBackground, "the receipt does not name what still runs")
	for _, c := range r.Skipped {
		s.must(!slices.Contains(s.performed, c.ID), ruleDoubt, "the receipt says that a call with effects never started")
	}
}

func (s *sim) checkAsk(e lifecycle.Ticket, compaction bool) {
	l := &s.ledger
	s.must(l.open != nil && l.open.Message == e.Message && l.open.Attempt == e.Attempt && l.execution == e.Execution && l.open.compaction == compaction,
		ruleJournalFirst, "the step's start is not on disk")
	s.checkMayWork()
	s.must(!l.open.streamed && !s.running((*runner).works), ruleOneExecution, "the model is asked twice, or beside other work")
}

func (s *sim) checkRun(e driver.RunCall) {
	l := &s.ledger
	c := l.call(e.Call.ID)
	s.must(c != nil && l.open.streamed && c.marker == e.Marker, ruleJournalFirst, "the stream's end or the call's start is not on disk")
	if e.Reattach {
		s.checkTakenUp(e.Marker)
		return
	}
	s.checkMayWork()
	s.must(c != l.cutCall(), ruleReply, "a cut call runs")
	clashes := func(r *runner) bool {
		return r.works() && (r.ticket.Call == e.Call.ID || !r.call.Repeatable || !e.Repeatable)
	}
	s.must(l.ready(c) && !s.running(clashes), ruleCallOrder, "the call runs out of turn")
	if e.Marker != "" && !isReserved(e.Marker) {
		s.perform(e.Call.ID)
	}
}

func (s *sim) checkErase() {
	live := func(r *runner) bool {
		return r.works() || r.kind == watching || r.kind == restoring || r.kind == saving
	}
	s.must(s.ledger.deleting && len(s.ledger.children) == 0 && s.ledger.execution == "" && !s.running(live), ruleDelete, "the session is erased too soon")
}

func (s *sim) checkOldReport(err error) {
	s.must(errors.Is(err, lifecycle.ErrStale), ruleStale, "the report was accepted")
	s.reach("stale report")
}

func (s *sim) checkExit() {
	l := &s.ledger
	resting := l.execution == "" || l.suspended || l.phase() == session.Waiting
	s.must(s.state == nil || resting && !l.cancelling, ruleDrain, "the next host would take this exit for a crash")
}

// checkRest holds between any two moves.
func (s *sim) checkRest() {
	l := &s.ledger
	phase := l.phase()
	s.must(s.replayed.Phase() == phase, ruleStatus, "the phase is wrong")
	s.must(s.listed == l.listed(), ruleStatus, "the index is wrong")
	s.must((s.note.Asking != "") == (l.request() != nil), ruleStatus, "the index is wrong about requests")
	s.must(slices.EqualFunc(s.replayed.Inbox, l.inbox, func(a lifecycle.Item, b *item) bool {
		return a.ID == b.Item && a.Delivery == b.Delivery && a.Wake == b.Wake && a.Parked == b.parked
	}), ruleStatus, "the inbox is wrong")
	if s.chance(5) {
		st := explain.Status(&s.replayed, false, s.replayed.Requests())
		s.must(st.Reason != "" && st.Next != "" && st.Pending == len(l.inbox), ruleStatus, "the status does not explain itself")
	}
	if s.unwritten() && len(s.runners) == 0 {
		s.must(s.retryDue || s.env.Overdue, ruleSettles, "nothing will try the write again")
	}
	if s.state == nil || s.unwritten() || s.erased {
		return
	}
	s.checkTrees()
	s.must(!l.cancelling, ruleSettles, "nothing will end the cancel")
	s.must(!l.deleting || s.erasing || l.reverting, ruleDelete, "nothing will erase the session")
	s.must(!s.running(func(r *runner) bool { return r.kind == watching && !slices.Contains(l.jobs, r.job) }), ruleBackground, "a job is off the record")
	s.must(l.reverting == s.running(ofKind(restoring)), ruleSettles, "nothing will finish the revert")
	if s.env.Draining {
		return
	}
	s.must(first(l.children, func(c *delegation) bool { return !slices.Contains(s.polled, c.Prompt) }) == nil, ruleSettles, "a child is not polled")
	s.checkBilling()
	s.checkSeatClaim()
	s.must(!s.saveDue || s.running(ofKind(saving)), ruleSave, "nothing will save them")
	between := l.execution != "" && l.open == nil && !l.paused && !l.queued && s.running(ofKind(billing))
	between = between || phase == session.Running && !l.reverting && s.seatUndecided()
	between = between || phase == session.Running && s.running((*runner).findsRoute)
	s.must((phase == session.Running && !l.reverting) == (between || s.running((*runner).works)), ruleSettles, "the session's work does not match its phase")
	heldBack := l.paused || l.queued || s.seatUndecided() || s.running((*runner).findsRoute) || s.running(ofKind(billing))
	s.must(l.retryAt() == 0 || l.retryAt() == s.armed || heldBack, ruleSettles, "the retry has no timer")
	idle := func(c *call) bool {
		return l.ready(c) && !s.running(func(r *runner) bool { return r.ticket.Call == c.Call.ID })
	}
	s.must(l.findCall(idle) == nil, ruleSettles, "a call that could run does not")
}

func (s *sim) checkEnd() {
	for _, id := range s.acknowledged {
		it := s.ledger.item(id)
		s.must(it.dropped && it.deliveries == 0 || !it.dropped && it.deliveries == 1, ruleOnce, id+" was lost or doubled")
	}
	for _, d := range s.ledger.delegations {
		s.must(d.delivered != d.released, ruleChild, "a result was lost")
	}
	s.checkAllBilled()
	s.reach("settled")
}

// same is [reflect.DeepEqual], but quicker. It too tells an empty slice from nil.
func same[T any](a, b *T) bool { return sameValue(reflect.ValueOf(a), reflect.ValueOf(b)) }

func sameValue(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Pointer:
		return a.IsNil() == b.IsNil() && (a.IsNil() || sameValue(a.Elem(), b.Elem()))
	case reflect.Struct:
		for i := range a.NumField() {
			if !sameValue(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	case reflect.Slice:
		for i := range min(a.Len(), b.Len()) {
			if !sameValue(a.Index(i), b.Index(i)) {
				return false
			}
		}
		return a.Len() == b.Len() && a.IsNil() == b.IsNil()
	case reflect.Map:
		return reflect.DeepEqual(a.Interface(), b.Interface())
	case reflect.String:
		return a.String() == b.String()
	}
	return a.Equal(b)
}
