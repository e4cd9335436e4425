package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// BeginRevert stages, moves or clears a revert. The files are changed after its append.
type BeginRevert struct {
	session.RevertBegan
	// Basis is the state that the changes were worked out from.
	Basis *State
}

func (c BeginRevert) decide(d *decision) error {
	if err := d.Quiet(); err != nil {
		return err
	}
	ranATurn := c.Basis.Info.Busy != d.Info.Busy || c.Basis.Info.Idle != d.Info.Idle
	rewritten := c.Basis.Context.Edition != d.Context.Edition
	if ranATurn || rewritten || !sameRevert(c.Basis.Staged, d.Staged) {
		return fmt.Errorf("%w: %s changed while the revert was prepared", session.ErrBusy, d.Info.ID)
	}
	d.emit(c.RevertBegan)
	return nil
}

// Quiet returns [session.ErrBusy] while a turn or a revert may be using the history.
func (s *State) Quiet() error {
	if s.Phase().Busy() || s.Reverting != nil {
		return fmt.Errorf("%w: %s", session.ErrBusy, s.Info.ID)
	}
	return nil
}

func sameRevert(a, b *session.RevertBegan) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Seq == b.Seq && slices.Equal(a.Undone, b.Undone)
}

// FilesRestored reports that a revert's changes are made, or why they are not.
type FilesRestored struct{ Failure *session.Failure }

func (c FilesRestored) decide(d *decision) error {
	if d.Reverting == nil {
		return ErrStale
	}
	d.emit(session.RevertEnded{Revert: d.Reverting.Revert, Failure: c.Failure})
	return nil
}

// CommitRevert makes the staged revert final, if there is one.
type CommitRevert struct{}

func (CommitRevert) decide(d *decision) error {
	if err := d.Quiet(); err != nil {
		return err
	}
	d.commitRevert()
	return nil
}

func (d *decision) commitRevert() {
	if d.Staged != nil && d.Reverting == nil {
		d.emit(session.RevertCommitted{Message: d.Staged.Revert.Message})
	}
}

func (s *State) applyRevert(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.RevertBegan:
		s.Reverting = &d
	case session.RevertEnded:
		if d.Failure == nil {
			s.Staged = nil
			s.Info.Revert = d.Revert
			s.Info.Updated = e.Time
			if d.Revert != nil {
				s.Staged = new(*s.Reverting)
				s.Staged.Changes = nil
			}
		}
		s.Reverting = nil
	case session.RevertCommitted:
		s.Context.revert(Span{From: s.Staged.Seq, Before: e.Seq})
		s.Told = without(s.Told, func(t Told) bool { return s.Context.Hides(t.Seq) })
		s.Staged = nil
		s.Info.Revert = nil
		if s.Hold != nil {
			// The turn that a resume would go on with is gone.
			s.Hold = &session.Held{State: s.Hold.State, Reason: s.Hold.Reason}
		}
		s.Owed = false
		s.Misconfigured = ""
	default:
		return false
	}
	return true
}
