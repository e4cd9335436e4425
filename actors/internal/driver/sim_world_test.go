package driver_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// world is what really happens, whatever the journal says of it.
type world struct {
	runners []*runner
	timers  []session.Millis
	habit   habit
	// armed is the time of the latest timer, even if its wake was lost.
	armed session.Millis
	// staleRoute says that the files which choose the agent and the model must be read again.
	staleRoute bool

	sent         []session.Admitted
	acknowledged []string
	// fired is the latest prompt of the schedule that was admitted.
	fired string
	// performed holds the calls whose effects have begun, and results the calls
	// whose real results have reached this host.
	performed []string
	results   []lifecycle.CallFinished
	// written is the text of the latest stream that wrote any.
	written lifecycle.Streaming
	calls   int
	// working holds the delegations whose children are at work, and begun all that
	// have ever been. A crash of the parent's host ends none.
	working, begun []string
	// survivors are the stray jobs that an attempt has failed to end.
	survivors []string
	// oldReports are reports of runners that have ended, ready to come again.
	oldReports []lifecycle.Command
}

type runnerKind int

const (
	streaming runnerKind = iota
	summarising
	calling
	titling
	polling
	stopping
	restoring
	preparing
	watching
	erasing
	billing
	routing
	dismissing
	endingLeftovers
	saving
)

type runner struct {
	id     driver.RunnerID
	kind   runnerKind
	ticket lifecycle.Ticket
	call   driver.RunCall
	job    string
	// stray says that the job is a previous owner's.
	stray bool
	child session.Delegated
	// children are those that it stops.
	children []string
	// bill is a billing runner's report. It has its accounts once they are read.
	bill lifecycle.Billed
	// asked is set once it has been told to stop. It takes its time.
	asked bool
	// durable says that its command runs under the keeper, forked that it has been started or
	// attached to, and leaving that it is to be left there.
	durable, forked, leaving bool
	// stoppedByHandOver says that nothing but a hand-over has told it to stop.
	stoppedByHandOver bool
	leftovers         driver.EndLeftovers
}

func (r *runner) works() bool {
	return r.kind == streaming || r.kind == summarising || r.kind == calling
}

func (r *runner) findsRoute() bool { return r.kind == routing && !r.asked }

func ofKind(kind runnerKind) func(*runner) bool {
	return func(r *runner) bool { return r.kind == kind }
}

func (w *world) running(match func(*runner) bool) bool { return slices.ContainsFunc(w.runners, match) }

// start checks that the work may begin, and adds its runner to the world.
func (s *sim) start(started driver.Runner) {
	r := &runner{id: started.ID}
	switch work := started.Work.(type) {
	case driver.AskModel:
		s.checkAsk(work.Ticket, false)
		s.draft = lifecycle.Streaming{Ticket: work.Ticket}
		r.kind, r.ticket = streaming, work.Ticket
	case driver.Summarise:
		s.checkAsk(work.Ticket, true)
		r.kind, r.ticket = summarising, work.Ticket
	case driver.RunCall:
		s.checkRun(work)
		r.kind, r.ticket, r.call = calling, work.Ticket, work
		r.durable = isReserved(work.Marker)
		s.opened = s.managed
	case driver.Prepare:
		r.kind = preparing
	case driver.FindRoute:
		r.kind = routing
	case driver.WriteTitle:
		r.kind = titling
	case driver.Bill:
		r.kind, r.bill = billing, lifecycle.Billed{Charges: work.Charges}
	case driver.RestoreFiles:
		s.must(s.ledger.reverting && !s.running(ofKind(restoring)), ruleRevert, "files change with no record, or twice at once")
		r.kind = restoring
	case driver.SaveFiles:
		s.startSave()
		r.kind = saving
	case driver.WatchJob:
		if work.Call == 0 {
			s.checkTakenUp(work.Job.ID)
		}
		r.kind, r.job = watching, work.Job.ID
	case driver.EndStrayJob:
		s.reach("stray job")
		r.kind, r.job, r.stray = watching, work.Job, true
	case driver.PollChild:
		s.checkPoll(work.Delegated)
		r.kind, r.child = polling, work.Delegated
	case driver.StopChildren:
		s.must(!s.running(ofKind(polling)), ruleJoin, "children are stopped while a poll may still start one")
		r.kind, r.children = stopping, work.Children
	case driver.DismissChildren:
		s.reach("children dismissed")
		r.kind, r.children = dismissing, work.Children
	case driver.EndLeftovers:
		r.kind, r.children, r.leftovers = endingLeftovers, work.Children, work
	case driver.EraseChildren:
		s.checkErase()
		s.erasing = true
		r.kind = erasing
	default:
		panic(fmt.Sprintf("the simulation cannot start %T", work))
	}
	s.runners = append(s.runners, r)
}

// endRunner ends a runner at random. Jobs run longer than the rest.
func (s *sim) endRunner() {
	if len(s.runners) == 0 {
		return
	}
	r := pick(s, s.runners...)
	switch {
	case r.kind == billing && r.bill.Accounts == nil:
		s.readAccounts(r)
	case r.durable && !s.settling && !s.env.Draining && s.chance(15):
		s.handOverCommand(r)
	case r.kind != watching || r.asked || r.leaving || s.settling || s.chance(10):
		s.end(r)
	}
}

func (s *sim) loseRunner() {
	r := first(s.runners, func(r *runner) bool { return r.works() && !r.asked })
	if r != nil {
		s.keepOldReport(s.outcome(r))
		s.reach("lost runner")
		s.finish(r, driver.Failed{Err: errors.New("panic")})
	}
}

func (s *sim) finish(r *runner, outcome driver.Outcome) {
	s.runners = slices.DeleteFunc(s.runners, func(other *runner) bool { return other == r })
	s.finalize(r, outcome)
	s.send(driver.Finished{Runner: r.id, Outcome: outcome, Parts: s.draft.Parts})
}

// end makes up how a runner's work ends.
func (s *sim) end(r *runner) {
	outcome := s.leaveOrLose(r)
	if outcome != nil {
		s.finish(r, s.checkpoint(r, outcome))
		return
	}
	switch r.kind {
	case streaming, summarising, calling:
		outcome = s.checkpoint(r, s.endWork(r))
	case preparing:
		s.endPreparation(r)
	case routing:
		s.staleRoute = s.staleRoute && r.asked
		s.opened = s.opened || s.managed && !r.asked
	case saving:
		s.endSave(r)
	case titling:
		outcome = driver.Reported{Command: lifecycle.TitleWritten{Title: "written", Usage: session.Usage{Output: 1}}}
	case billing:
		outcome = driver.Reported{Command: r.bill}
	case restoring:
		outcome = s.mayFail(25, nil)
	case watching:
		outcome = s.endJob(r)
	case polling:
		outcome = s.endPoll(r)
	case stopping:
		outcome = s.mayFail(10, driver.ChildrenStopped{})
		if _, failed := outcome.(driver.Failed); failed {
			s.reach("children not reached")
		} else {
			s.stopChildren(r.children)
		}
	case dismissing:
		s.stopChildren(r.children)
	case endingLeftovers:
		s.stopChildren(r.children)
		outcome = s.endLeftovers(r.leftovers)
	case erasing:
		s.billLast()
	}
	s.finish(r, outcome)
}

func (s *sim) mayFail(percent int, otherwise driver.Outcome) driver.Outcome {
	if !s.settling && s.chance(percent) {
		return driver.Failed{Err: errors.New("it has failed")}
	}
	return otherwise
}

func (s *sim) endPreparation(r *runner) {
	s.must(s.driver.Stopping(r.id) == r.asked, ruleInterrupt, "the driver misstates whether a prompt was stopped")
	if r.asked {
		s.reach("prompt stopped in preparation")
		return
	}
	s.admit(s.newPrompt(), nil)
}

func (s *sim) endJob(r *runner) driver.Outcome {
	switch {
	case r.stray:
		outcome := s.mayFail(30, nil)
		if outcome != nil {
			s.survivors = append(s.survivors, r.job)
		}
		return outcome
	case s.chance(60):
		return driver.JobEnded{News: &session.Input{Text: "It has ended."}}
	}
	return nil
}

func (s *sim) endWork(r *runner) driver.Outcome {
	report := s.withFiles(s.outcome(r))
	s.keepOldReport(report)
	if cleared, ok := report.(lifecycle.CallCleared); ok {
		cleared.Reserved = s.reserve()
		report = cleared
	}
	call, finished := report.(lifecycle.CallFinished)
	if finished && r.asked && s.chance(70) {
		return driver.Cut{Ticket: r.ticket, Result: soFar(r.ticket).Result, Snapshot: call.Snapshot, Notice: call.Notice}
	}
	if finished {
		s.results = append(s.results, call)
	}
	return driver.Reported{Command: report}
}

// outcome makes up what a runner would report if it ended now.
func (s *sim) outcome(r *runner) lifecycle.Command {
	e := r.call
	switch {
	case r.kind == streaming:
		return s.reply(r.ticket)
	case r.kind == summarising && !s.settling && s.chance(30):
		return s.failure(r.ticket, nil)
	case r.kind == summarising:
		return lifecycle.Summarised{Ticket: r.ticket, Summary: "In short.", Shortened: s.chance(10), Usage: session.Usage{Output: 1}}
	case r.kind != calling:
		return nil
	case e.Marker == "" && len(e.Granted) == 0 && !r.ticket.Hooked && s.chance(10):
		return lifecycle.CallHooked{Ticket: r.ticket}
	case e.Marker == "" && len(e.Granted) == 0 && !s.settling && s.chance(20):
		request := pick(s, session.Request{Action: "shell"}, session.Request{Questions: []session.Question{{Text: "Which?"}}})
		return lifecycle.CallAsks{Ticket: r.ticket, Request: request}
	case e.Call.Tool == "subagent":
		return s.delegate(r.ticket)
	case e.Marker == "" && !e.Repeatable && s.chance(90):
		return lifecycle.CallCleared{Ticket: r.ticket, Snapshot: s.snapshotBefore()}
	}
	finished := lifecycle.CallFinished{Ticket: r.ticket, Result: session.Result{Output: []string{pick(s, "same", "same", e.Call.ID)}}}
	if e.Marker != "" {
		finished.Snapshot = s.snapshotAfter()
	}
	if e.Marker != "" && s.chance(30) {
		finished.Job = &session.Job{ID: e.Marker, Call: e.Call.ID}
	}
	return finished
}

func (s *sim) snapshotBefore() *session.Snapshot {
	if step := s.ledger.open; step != nil && step.snapshot == nil && s.chance(70) {
		return &session.Snapshot{Start: step.Message}
	}
	return nil
}

func (s *sim) snapshotAfter() *session.Snapshot {
	if step := s.ledger.open; step != nil && step.snapshot != nil {
		return &session.Snapshot{Start: step.snapshot.Start, End: strconv.Itoa(len(s.journal))}
	}
	return nil
}

func (s *sim) failure(t lifecycle.Ticket, parts []lifecycle.Part) lifecycle.StreamFailed {
	if s.chance(30) {
		return lifecycle.StreamFailed{Ticket: t, Parts: parts, Failure: session.Failure{Type: session.FailureOverflow}}
	}
	f := session.Failure{Type: "provider.error", RetryAfterMs: pick[int64](s, 0, 0, -1<<62+1, 4500, 1<<62)}
	return lifecycle.StreamFailed{Ticket: t, Parts: parts, Failure: f, Retryable: s.chance(85), Usage: session.Usage{Output: s.rng.Int64N(2)}}
}

func (s *sim) reply(t lifecycle.Ticket) lifecycle.Command {
	if !s.settling && s.chance(20+30*s.ledger.overflows) {
		failed := s.failure(t, s.draft.Parts)
		s.refuse(&failed)
		return failed
	}
	ended := lifecycle.StreamEnded{Ticket: t, Parts: s.draft.Parts, Usage: session.Usage{Input: s.rng.Int64N(compactAt * 5 / 4), Output: 1}}
	for n := pick(s, 0, 0, 1, 1, 1, 2, 4); n > 0 && !s.settling; n-- {
		s.calls++
		tool := pick(s, "read", "shell", "shell", "subagent", "subagent")
		call := session.Call{ID: "call_" + strconv.Itoa(s.calls), Tool: tool, Arguments: "{}"}
		ended.Calls = append(ended.Calls, lifecycle.Call{Call: call, Repeatable: tool != "shell"})
	}
	s.spoil(&ended)
	return ended
}

// streamText ends the stream's open part, if it has one, and begins another.
func (s *sim) streamText() {
	if !s.running(ofKind(streaming)) {
		return
	}
	parts := slices.Clone(s.draft.Parts)
	if len(parts) > 0 {
		parts[len(parts)-1].Ended = true
	}
	ref := session.PartRef{Message: s.draft.Message, Kind: session.TextPart, Ordinal: len(parts)}
	s.written = lifecycle.Streaming{Ticket: s.draft.Ticket, Parts: append(parts, lifecycle.Part{PartRef: ref, Text: "text"})}
	s.draft = s.written
	// The coordinator may look at the text late, or twice.
	for range pick(s, 0, 1, 1, 2) {
		s.send(driver.Progress(s.written))
	}
}

func (s *sim) keepOldReport(report lifecycle.Command) {
	if report != nil {
		s.oldReports = append(s.oldReports, report)
	}
}

// sendOldReport delivers a report for a second time, or one that a runner did not live
// to send. Recent ones are the likeliest to be mistaken for current.
func (s *sim) sendOldReport() {
	if len(s.oldReports) == 0 || s.flush() != nil {
		return
	}
	report := pick(s, s.oldReports[max(0, len(s.oldReports)-pick(s, 1, 3, 100)):]...)
	l := &s.ledger
	if j, ok := report.(lifecycle.Joined); ok && j.Epoch == s.env.Epoch && (l.cancelling || s.env.Draining) {
		return // A join names only its owner, who vouches for it.
	}
	if ended, ok := report.(lifecycle.ChildEnded); ok && l.child(ended.Prompt) != nil && !l.cancelling {
		return // It is as good as the next poll's.
	}
	if (s.driver.Joining() || s.env.Draining) && !l.cancelling && !l.suspended {
		return // The journal does not know yet that this work was stopped.
	}
	env := s.env.Env
	env.Route = env.Reroute(&s.state.Info)
	_, err := s.consult(s.state, env, report)
	s.checkOldReport(err)
}
