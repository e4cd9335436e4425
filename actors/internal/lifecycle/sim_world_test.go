package lifecycle_test

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// world is what really happens, whatever the journal says of it.
type world struct {
	runners []*runner
	timers  []session.Millis
	// armed is the time of the latest timer, even if its wake was lost.
	armed   session.Millis
	overdue bool

	sent         []session.Admitted
	acknowledged []string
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
	// ghosts are reports of runners that have ended, ready to come again.
	ghosts []lifecycle.Command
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
)

type runner struct {
	kind   runnerKind
	ticket lifecycle.Ticket
	call   lifecycle.RunCall
	job    string
	child  session.Delegated
	// bill is a billing runner's report. It has its accounts once they are read.
	bill lifecycle.Billed
	// reach is that of a runner that stops children.
	reach reach
	// asked is set once it has been told to stop. It takes its time.
	asked bool
}

func (r *runner) works() bool {
	return r.kind == streaming || r.kind == summarising || r.kind == calling
}
func (r *runner) hasEffects() bool { return r.call.Marker != "" }

func ofKind(kind runnerKind) func(*runner) bool {
	return func(r *runner) bool { return r.kind == kind }
}

func (w *world) running(match func(*runner) bool) bool { return slices.ContainsFunc(w.runners, match) }

// takeRunner ends a runner at random, if that one matches.
func (s *sim) takeRunner(match func(*runner) bool) *runner {
	if len(s.runners) == 0 {
		return nil
	}
	r := pick(s, s.runners...)
	if !match(r) {
		return nil
	}
	s.runners = slices.DeleteFunc(s.runners, func(other *runner) bool { return other == r })
	return r
}

func (s *sim) endRunner() {
	r := s.takeRunner(func(r *runner) bool { return r.kind != watching || r.asked || s.calm || s.chance(10) })
	switch {
	case r == nil:
	case r.works():
		s.endWork(r)
	case r.kind == preparing && r.asked:
		s.reach("prompt stopped in preparation")
		if s.join != nil {
			s.join.Prompts++
		}
	case r.kind == preparing:
		s.admit(s.newPrompt())
	case r.kind == titling && !r.asked:
		s.report(lifecycle.TitleWritten{Title: "written", Usage: session.Usage{Output: 1}})
	case r.kind == polling:
		s.endPoll(r.child)
	case r.kind == stopping:
		s.stopChildren(r.reach == allChildren)
		s.join.reached = r.reach
	case r.kind == restoring:
		s.report(lifecycle.FilesRestored{Failure: pick(s, nil, nil, nil, &session.Failure{Type: session.FailureWorkspace})})
	case r.kind == watching:
		s.endJob(r)
	case r.kind == billing:
		s.endBill(r)
	case r.kind == erasing:
		s.billLast()
		s.erased = true
		s.reach("erased")
	}
}

func (s *sim) endJob(r *runner) {
	gone := lifecycle.JobGone{Job: r.job}
	if !r.asked && s.chance(60) {
		gone.News = &session.Input{Text: "It has ended."}
	}
	if s.join == nil {
		s.report(gone)
		return
	}
	s.join.Gone = append(s.join.Gone, gone) // The job's start may be in the join.
}

func (s *sim) endWork(r *runner) {
	report := s.outcome(r)
	s.haunt(report)
	call, finished := report.(lifecycle.CallFinished)
	if finished && r.asked && s.chance(70) {
		s.join.Cut = append(s.join.Cut, lifecycle.CallFinished{Ticket: r.ticket})
		s.join.Snapshot = cmp.Or(call.Snapshot, s.join.Snapshot)
		return
	}
	if finished {
		s.results = append(s.results, call)
	}
	if call.Job != nil {
		s.runners = append(s.runners, &runner{kind: watching, job: call.Job.ID, asked: s.join != nil && s.join.all})
	}
	switch {
	case s.join == nil:
		s.report(report)
	case finished:
		s.join.Finished = append(s.join.Finished, call)
	}
}

func (s *sim) loseRunner() {
	if r := s.takeRunner(func(r *runner) bool { return r.works() && !r.asked }); r != nil {
		s.haunt(s.outcome(r))
		s.stop(false)
		s.join.Lost = "panic"
		s.reach("lost runner")
	}
}

// outcome makes up what a runner would report if it ended now.
func (s *sim) outcome(r *runner) lifecycle.Command {
	e := r.call
	switch {
	case r.kind == streaming:
		return s.reply(r.ticket)
	case r.kind == summarising && !s.calm && s.chance(30):
		return s.failure(r.ticket, nil)
	case r.kind == summarising:
		return lifecycle.Summarised{Ticket: r.ticket, Summary: "In short.", Usage: session.Usage{Output: 1}}
	case r.kind != calling:
		return nil
	case e.Marker == "" && len(e.Granted) == 0 && !r.ticket.Hooked && s.chance(10):
		return lifecycle.CallHooked{Ticket: r.ticket}
	case e.Marker == "" && len(e.Granted) == 0 && !s.calm && s.chance(20):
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
	return lifecycle.StreamFailed{Ticket: t, Parts: parts, Failure: f, Passing: s.chance(85)}
}

func (s *sim) reply(t lifecycle.Ticket) lifecycle.Command {
	if !s.calm && s.chance(20+30*s.ledger.overflows) {
		return s.failure(t, s.draft.Parts)
	}
	ended := lifecycle.StreamEnded{Ticket: t, Parts: s.draft.Parts, Usage: session.Usage{Input: s.rng.Int64N(compactAt * 5 / 4), Output: 1}}
	for n := pick(s, 0, 0, 1, 1, 1, 2, 4); n > 0 && !s.calm; n-- {
		s.calls++
		tool := pick(s, "read", "shell", "shell", "subagent", "subagent")
		call := session.Call{ID: "call_" + strconv.Itoa(s.calls), Tool: tool, Arguments: "{}"}
		ended.Calls = append(ended.Calls, lifecycle.Call{Call: call, Repeatable: tool != "shell"})
	}
	return ended
}

// write ends the stream's open part, if it has one, and begins another.
func (s *sim) write() {
	if !s.running(ofKind(streaming)) {
		return
	}
	parts := slices.Clone(s.draft.Parts)
	if len(parts) > 0 {
		parts[len(parts)-1].Ended = true
	}
	ref := session.PartRef{Message: s.draft.Message, Kind: session.TextPart, Ordinal: len(parts)}
	s.written = lifecycle.Streaming{Ticket: s.draft.Ticket, Parts: append(parts, lifecycle.Part{PartRef: ref, Text: "text"})}
	s.draft = new(s.written)
	for n := pick(s, 0, 1, 1, 2); n > 0 && s.join == nil && len(s.backlog) == 0; n-- {
		s.report(s.written)
	}
}

func (s *sim) haunt(report lifecycle.Command) {
	if report != nil {
		s.ghosts = append(s.ghosts, report)
	}
}

// sendGhost delivers a report for a second time, or one that a runner did not live
// to send. Recent ones are the likeliest to be mistaken for current.
func (s *sim) sendGhost() {
	if len(s.ghosts) == 0 || s.flush() != nil {
		return
	}
	ghost := pick(s, s.ghosts[max(0, len(s.ghosts)-pick(s, 1, 3, 100)):]...)
	l := &s.ledger
	if j, ok := ghost.(lifecycle.Joined); ok && j.Epoch == s.env.Epoch && (l.cancelling || s.env.Draining) {
		return // A join names only its owner, who vouches for it.
	}
	if ended, ok := ghost.(lifecycle.ChildEnded); ok && l.child(ended.Prompt) != nil && !l.cancelling {
		return // It is as good as the next poll's.
	}
	if (s.join != nil || s.env.Draining) && !l.cancelling && !l.suspended {
		return // The journal does not know yet that this work was stopped.
	}
	_, err := s.consult(ghost)
	s.checkGhost(err)
}
