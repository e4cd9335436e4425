package supervise

import (
	"context"
	"sync"
)

// HandOver makes the drain that follows leave commands and jobs to the keeper, and the
// sessions to the next host on this node.
func (s *Supervisor) HandOver() { s.handingOver.Store(true) }

// Settle prepares a hand-over while the host goes on serving. Until resume is called, no call
// starts that has effects and is not a command. It returns once none is under way, and kills
// nothing. If ctx ends first, the calls are resumed.
func (s *Supervisor) Settle(ctx context.Context) (resume func(), err error) {
	resume, quiet := s.starts.close()
	select {
	case <-quiet:
		return resume, nil
	case <-ctx.Done():
		resume()
		return nil, ctx.Err()
	}
}

// AwaitStart is the gate that [Supervisor.Settle] closes. A call passes it before its start is journaled.
func (s *Supervisor) AwaitStart(ctx context.Context, session string) error {
	for {
		reopened := s.starts.pass(session)
		if reopened == nil {
			return nil
		}
		select {
		case <-reopened:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// startGate knows the sessions whose calls a hand-over would have to wait for. It is safe for
// concurrent use, but one caller at a time may close it.
type startGate struct {
	mu     sync.Mutex
	passed map[string]bool
	// reopened is nil while the gate is open. quiet is closed once passed is empty, and is then nil.
	reopened, quiet chan struct{}
}

func (g *startGate) close() (reopen func(), quiet <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	reopened := make(chan struct{})
	g.reopened = reopened
	g.quiet = make(chan struct{})
	quiet = g.quiet
	g.signalQuiet()
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reopened = nil
		close(reopened)
	}), quiet
}

// pass counts a session's call, or returns what to wait for if the gate is closed.
func (g *startGate) pass(session string) (reopened <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened != nil {
		delete(g.passed, session) // Its calls with effects run in order, so the last one is over.
		g.signalQuiet()
		return g.reopened
	}
	if g.passed == nil {
		g.passed = map[string]bool{}
	}
	g.passed[session] = true
	return nil
}

func (g *startGate) done(session string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.passed, session)
	g.signalQuiet()
}

func (g *startGate) signalQuiet() {
	if g.quiet != nil && len(g.passed) == 0 {
		close(g.quiet)
		g.quiet = nil
	}
}
