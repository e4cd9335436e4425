package driver_test

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

const (
	// reminders is how often in a row a model is asked again after a cut or an empty reply.
	reminders = 3
	// mostTrials is how many a step may make with the two attachments of the simulation.
	mostTrials = 6
)

// lapsed is the ledger's account of cut and empty replies, and of refused attachments.
type lapsed struct {
	lapses     int
	owesAnswer bool
	// trial is that of the open step.
	trial session.Trial
}

// habit is a fault that a history's model has in every reply, even while the history settles.
type habit int

const (
	noHabit habit = iota
	alwaysSpoils
	alwaysFull
)

func (s *sim) chooseHabit() {
	if s.chance(8) {
		s.habit = pick(s, alwaysSpoils, alwaysFull)
		s.env.MaxSteps += reminders
	}
}

// spoil cuts a reply off or takes its text away, now and then.
func (s *sim) spoil(reply *lifecycle.StreamEnded) {
	if s.habit == alwaysFull {
		reply.Usage.Input = compactAt
	}
	if s.habit == noHabit && (s.settling || !s.chance(12)) {
		return
	}
	reply.Silent = s.chance(50)
	if s.chance(50) {
		reply.Finish = session.FinishLength
	} else {
		reply.Calls = nil
	}
}

// refuse makes a step's failure one that attachments may have caused, now and then.
func (s *sim) refuse(failed *lifecycle.StreamFailed) {
	if s.ledger.trial.Number == 0 && !s.chance(25) {
		return
	}
	failed.Refusal.Blamed = s.chance(50)
	for _, seq := range []uint64{1, s.ledger.next / 16 * 16} {
		failed.Refusal.Attachments = append(failed.Refusal.Attachments, lifecycle.Attachment{FilePosition: session.FilePosition{Seq: max(seq, 1)}})
	}
}

func (s *sim) enterReply(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.Noted:
		if d.Cause.ForModel() {
			s.must(l.open == nil && l.lapses > 0 && l.lapses <= reminders, ruleReply, "the model is reminded for nothing, or too often")
			l.unanswered = true
		}
		s.enterSubjects(e.Seq, d.Subjects)
		s.reach("note: " + string(d.Cause))
	case session.Withheld:
		_, accepted := cmd.(lifecycle.StreamEnded)
		_, joined := cmd.(lifecycle.Joined)
		s.must((accepted || joined) && d.Model == l.open.Model, ruleRefusal, "the model has not accepted the trial")
		s.must(len(d.Files) > 0 && slices.Equal(d.Files, l.trial.Without), ruleRefusal, "the trial has left out something else")
		l.trial.Without = nil
	default:
		return false
	}
	return true
}

func (s *sim) enterTrial(trial session.Trial) {
	l := &s.ledger
	s.must(trial.Number == l.trial.Number+1 && trial.Number <= mostTrials, ruleLimits, "the step has too many trials")
	l.trial = trial
}

func (s *sim) enterStreamed(d session.StepStreamed) {
	step := s.ledger.open
	s.must(len(s.ledger.trial.Without) == 0, ruleRefusal, "an attachment is left out with no record")
	step.cut, step.silent = d.Finish == session.FinishLength, d.Silent
}

// cutCall returns the call that the output limit has cut off, or nil.
func (l *ledger) cutCall() *call {
	if l.open == nil || !l.open.cut || len(l.open.calls) == 0 {
		return nil
	}
	return l.open.calls[len(l.open.calls)-1]
}

// countReply is for a model's step that has ended without a failure.
func (l *ledger) countReply() {
	step := l.open
	l.lapses++
	if !step.cut && (!step.silent || len(step.calls) > 0) {
		l.lapses = 0
	}
	l.owesAnswer = step.cut || len(step.calls) > 0 || l.owesAnswer && step.silent
}

func (s *sim) checkAnswered(d session.ExecutionEnded) {
	l := &s.ledger
	s.must(d.Outcome != session.Succeeded || !l.owesAnswer && l.lapses != 1, ruleReply, "the turn succeeds with no whole answer")
	if f := d.Failure; f != nil && (f.Type == session.FailureOutputLimit || f.Type == session.FailureEmptyReply) {
		s.must(l.lapses > reminders, ruleReply, "the model had tries left")
	}
}
