package driver_test

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

func (s *sim) delegate(t lifecycle.Ticket) lifecycle.CallDelegates {
	report := lifecycle.CallDelegates{Ticket: t, Work: session.Delegated{Background: s.chance(50)}}
	if earlier := s.ledger.delegations; len(earlier) > 0 && s.chance(20) {
		report.Work.Child = pick(s, earlier...).Child
	}
	return report
}

func (s *sim) checkPoll(child session.Delegated) {
	s.must(s.ledger.child(child.Prompt) != nil, ruleJournalFirst, "the delegation is not on disk, or is over")
	s.must(!s.ledger.cancelling, ruleJoin, "a child may start during a cancel")
	s.polled = append(s.polled, child.Prompt)
}

// endPoll starts a child that has not begun, even if the poll was told to stop.
func (s *sim) endPoll(r *runner) driver.Outcome {
	prompt := r.child.Prompt
	switch {
	case !slices.Contains(s.begun, prompt):
		s.begun = append(s.begun, prompt)
		s.working = append(s.working, prompt)
		return nil
	case slices.Contains(s.working, prompt):
		return nil
	case !s.settling && s.chance(10):
		s.reach("child in doubt")
		return driver.ChildInDoubt{Prompt: prompt, Text: "The child is unknown.", Outcome: session.Failed}
	}
	ended := lifecycle.ChildEnded{Prompt: prompt, Text: prompt, Outcome: pick(s, session.Succeeded, session.Failed)}
	s.keepOldReport(ended)
	return driver.Reported{Command: ended}
}

// endChild ends a child's turn. Its wake may be lost.
func (s *sim) endChild() {
	if len(s.working) == 0 {
		return
	}
	i := s.rng.IntN(len(s.working))
	s.working = slices.Delete(s.working, i, i+1)
	if s.chance(80) {
		s.wake()
	}
}

// stopChildren stops those that the driver names, and no others.
func (s *sim) stopChildren(named []string) {
	for _, d := range s.ledger.delegations {
		if slices.Contains(named, d.Child) {
			s.working = slices.DeleteFunc(s.working, func(prompt string) bool { return prompt == d.Prompt })
		}
	}
}

// delegation is the ledger's entry for a child's task.
type delegation struct {
	session.Delegated
	delivered, released bool
}

func (l *ledger) child(prompt string) *delegation {
	return first(l.children, func(d *delegation) bool { return d.Prompt == prompt })
}

func (l *ledger) foreground() *delegation {
	return first(l.children, func(d *delegation) bool { return !d.Background })
}

func (s *sim) enterChild(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.Delegated:
		s.checkMayWork()
		s.must(l.ready(l.call(d.Call)), ruleCallOrder, "the call delegates twice, or out of turn")
		s.must(first(l.delegations, func(o *delegation) bool { return o.Prompt == d.Prompt }) == nil, ruleChild, "the id was used before")
		s.must(first(l.children, func(o *delegation) bool { return o.Child == d.Child }) == nil, ruleChild, "the child has a task already")
		entry := &delegation{Delegated: d}
		l.delegations, l.children = append(l.delegations, entry), append(l.children, entry)
		l.call(d.Call).delegated, l.open.kept = true, true
	case session.TreeUsed:
		s.countTreeStep()
	case session.DelegationEnded:
		child := l.child(d.Prompt)
		s.must(child != nil, ruleChild, "the delegation is not open")
		// Only a quarantine for crashes lets a child go that nobody has stopped.
		_, recovering := cmd.(lifecycle.Recover)
		s.must(!slices.Contains(s.working, d.Prompt) || recovering && !l.cancelling, ruleJoin, "the child is still at work")
		if _, ended := cmd.(lifecycle.ChildEnded); !ended {
			s.must(!child.Background || l.all, ruleBackground, "a background child does not survive a plain interrupt")
			child.released = true
			s.reach("child released")
		}
		l.children = slices.DeleteFunc(l.children, func(o *delegation) bool { return o == child })
	default:
		return false
	}
	return true
}

func (s *sim) checkDelegates(v decision) {
	l := &s.ledger
	s.must(v.err == nil || l.cancelling, ruleSettles, "a current report is refused")
	if v.err == nil && len(l.children) >= s.env.MaxChildren {
		s.must(!v.has(is[session.Delegated]), ruleLimits, "there are too many children")
		s.reach("too many children")
	}
}

// takeResult notes that text, which the model will see, is a child's result.
func (s *sim) takeResult(ended lifecycle.ChildEnded, text string) *delegation {
	d := first(s.ledger.delegations, func(d *delegation) bool { return d.Prompt == ended.Prompt })
	s.must(!d.delivered && !d.released, ruleChild, "the result comes twice, or after it was let go")
	s.must(strings.Contains(text, ended.Text), ruleChild, "the child's words are lost")
	d.delivered = true
	return d
}

func (s *sim) checkChildSettles(ended lifecycle.ChildEnded, settled session.ToolSettled) {
	text := strings.Join(settled.Result.Output, "")
	if f := settled.Result.Failure; f != nil {
		text = f.Message
	}
	d := s.takeResult(ended, text)
	s.must(d.Call == settled.Call && (settled.Result.Failure == nil) == (ended.Outcome == session.Succeeded), ruleChild, "the call or the outcome is wrong")
	s.reach("foreground result")
}

func (s *sim) checkNews(cmd lifecycle.Command, d session.Admitted) {
	l := &s.ledger
	s.must(d.Wake == (!l.stopped && !l.staged && !l.reverting), ruleNews, "it wakes, or fails to")
	if d.Wake {
		s.must(l.held == "" && first(l.inbox, func(it *item) bool { return it.parked }) == nil, ruleNews, "it lifts a hold, or wakes parked input")
		s.reach("news wakes")
	} else {
		s.reach("news is muted")
	}
	if ended, ok := cmd.(lifecycle.ChildEnded); ok {
		s.must(s.takeResult(ended, d.Input.Text).Background, ruleChild, "a foreground result comes as news")
		s.reach("background result")
	}
}

func (s *sim) countTreeStep() {
	s.must(s.ledger.treeSteps < s.env.MaxTree.Steps, ruleLimits, "the tree has too many steps")
	s.ledger.treeSteps++
}
