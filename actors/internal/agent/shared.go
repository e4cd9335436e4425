package agent

import (
	"context"
	"sync"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/workspace"
)

// Shared is what a session's runners share for as long as it has any. It keeps a managed
// workspace on the disk from one runner to the next. The zero value is empty, and it is safe
// for concurrent use.
type Shared struct {
	mu       sync.Mutex
	closed   bool
	checkout *directory.Checkout
	// notice is what the model must know of that checkout, if anything.
	notice *lifecycle.Notice
	// failure is why the latest search for a route could not open the workspace.
	failure error
	// root is the session's topmost ancestor, once that has been looked up.
	root *session.Info
	// unpin, if set, lets go of the snapshots that the step pinnedBy has taken.
	unpin    func()
	pinnedBy string
}

// Close lets the workspace leave the disk. It does not block, and s may be nil.
func (s *Shared) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.checkout.Release()
	s.checkout = nil
	s.setPin("", nil)
}

// pin keeps the snapshots of root from being freed, until the step has ended in the journal.
func (s *Shared) pin(step string, snapshots workspace.Snapshots, root string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && s.pinnedBy != step {
		s.setPin(step, snapshots.Hold(root))
	}
}

// Journaled tells s the session's state as the journal has it. It does not block, and s may be nil.
func (s *Shared) Journaled(state *lifecycle.State) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if step := state.Step(); step == nil || step.Message != s.pinnedBy {
		s.setPin("", nil)
	}
}

// setPin replaces any earlier pin. The caller holds s.mu.
func (s *Shared) setPin(step string, unpin func()) {
	if s.unpin != nil {
		s.unpin()
	}
	s.pinnedBy, s.unpin = step, unpin
}

// keep takes over a checkout, in place of any earlier one.
func (s *Shared) keep(checkout *directory.Checkout, notice *lifecycle.Notice) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		checkout.Release()
		return context.Canceled // Only a runner that has been abandoned comes this late.
	}
	s.checkout.Release()
	s.checkout, s.notice, s.failure = checkout, notice, nil
	return nil
}

// opened returns the checkout that holds dir with its notice, or nil if that is not open. s may be nil.
func (s *Shared) opened(dir string) (*directory.Checkout, *lifecycle.Notice) {
	if s == nil {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.checkout == nil || s.checkout.ID != workspace.ManagedID(dir) {
		return nil, nil
	}
	return s.checkout, s.notice
}

// swapFailure returns the failure that was noted, and notes another.
func (s *Shared) swapFailure(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure, err = err, s.failure
	return err
}

// rootOr returns the topmost ancestor, and calls find if that is not known yet.
func (s *Shared) rootOr(find func() (*session.Info, error)) (*session.Info, error) {
	s.mu.Lock()
	root := s.root
	s.mu.Unlock()
	if root != nil {
		return root, nil
	}
	root, err := find()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.root = root
	return root, err
}
