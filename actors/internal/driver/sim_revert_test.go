package driver_test

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// revert stages, moves, clears or commits a revert.
func (s *sim) revert() {
	if s.flush() != nil {
		return
	}
	changes := []session.FileChange{{File: "main.go", From: "after", To: "before"}}
	stage := session.RevertBegan{Revert: &session.Revert{Message: "P0"}, Seq: 1 + s.rng.Uint64N(s.ledger.next), Changes: changes, Undone: changes}
	cmd := lifecycle.Command(lifecycle.BeginRevert{RevertBegan: pick(s, stage, stage, stage, session.RevertBegan{}), Basis: s.state})
	if s.chance(20) {
		cmd = lifecycle.CommitRevert{}
	}
	_ = s.command(cmd)
}

func (s *sim) enterRevert(cmd lifecycle.Command, e session.Event) bool {
	l := &s.ledger
	switch d := e.Data.(type) {
	case session.RevertBegan:
		s.must(!l.phase().Busy() && !l.reverting, ruleRevert, "it begins while the session is busy")
		l.reverting, l.revertFrom = true, d.Seq
	case session.RevertEnded:
		s.must(l.reverting && !s.running(ofKind(restoring)), ruleRevert, "it has not begun, or its files still change")
		l.reverting = false
		if d.Failure == nil {
			l.staged, l.stagedAt = d.Revert != nil, l.revertFrom
		}
	case session.RevertCommitted:
		s.must(l.staged && !l.reverting && l.execution == "", ruleRevert, "there is nothing to commit")
		switch cmd.(type) {
		case lifecycle.Admit, lifecycle.CommitRevert:
		default:
			s.must(l.woken(), ruleRevert, "nobody has asked for the commit")
			s.reach("revert committed by a wake")
		}
		l.staged, l.owed, l.cutShort, l.tokens = false, false, false, 0
		s.forgetReverted()
	default:
		return false
	}
	return true
}
