package driver_test

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

const (
	compactAt = 100
	// overflowCompactions is how many one step may cause.
	overflowCompactions = 2
	// futileCompactions is how many in a row may leave the context full.
	futileCompactions = 3
)

// full reports whether the context calls for an automatic compaction.
func (s *sim) full() bool { return s.env.AutoCompact && s.ledger.tokens >= compactAt }

// measure notes what the end of a step says about the context's size.
func (s *sim) measure(d session.StepEnded) {
	switch l := &s.ledger; {
	case d.Failure == nil && !l.open.Manual:
		l.tokens, l.overflows = d.Usage.Input+d.Usage.Output, 0
		if l.compacted {
			l.compacted, l.futile = false, min(l.futile+1, futileCompactions)
			if l.tokens < compactAt {
				l.futile = 0
			}
		}
	case d.Discarded && d.Failure.Type == session.FailureOverflow:
		l.due, l.overflows = &lifecycle.Compact{}, l.overflows+1
	}
}

func (s *sim) enterCompaction(e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.CompactionStarted:
		s.checkAttempt(d.Message, d.Attempt, e.Time)
		switch {
		case d.Attempt > 1:
			s.must(l.open.compaction && d.Manual == l.open.Manual, ruleCompaction, "the retry is of something else")
		case l.due != nil:
			s.must(d.Manual == l.due.Manual, ruleCompaction, "it forgets who asked for it")
			if l.overflows > 0 {
				s.reach("compaction after an overflow")
			}
		case d.Manual:
			s.must(l.item(d.Message) != nil, ruleCompaction, "nobody has asked for it")
		default:
			s.must(s.full() && l.unanswered, ruleCompaction, "the context has room, or no step follows")
			s.must(l.futile < futileCompactions, ruleLimits, "compactions go on although they make no room")
			s.reach("automatic compaction")
		}
		l.due, l.trial = nil, session.Trial{}
		l.open = &step{StepStarted: session.StepStarted{Message: d.Message, Attempt: d.Attempt, Model: d.Model, Manual: d.Manual}, compaction: true}
	case session.CompactionEnded:
		l.spent += d.Usage.Output
		s.must(!s.running((*runner).works), ruleJoin, "the compaction ends while its work runs")
		s.must(l.open.compaction && l.open.Message == d.Message, ruleHistory, "the compaction is not open")
		s.must((d.Summary == "") == (d.Failure != nil) && d.Total.Output == l.spent, ruleHistory, "the summary or the usage is wrong")
		switch {
		case d.Failure == nil:
			l.tokens, l.crashes, l.compacted = 0, 0, true
		case d.Discarded:
			l.due = &lifecycle.Compact{Manual: l.open.Manual}
			s.reach("compaction repeated")
		}
		l.open = nil
	default:
		return false
	}
	return true
}

func (s *sim) checkFailure(c lifecycle.StreamFailed, v decision) {
	l := &s.ledger
	s.must(v.err == nil || l.cancelling, ruleSettles, "a current report is refused")
	if v.err == nil && c.Failure.Type == session.FailureOverflow && !v.has(is[session.RetryScheduled]) {
		mended := s.env.AutoCompact && !l.open.compaction && l.overflows < overflowCompactions
		s.must(v.has(is[session.ExecutionEnded]) != mended, ruleCompaction, "an overflow is given up too soon, or too late")
	}
}
