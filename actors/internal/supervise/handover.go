package supervise

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// A hand-over first holds calls back for firstHold, and each further time holdGrowth times as long.
const (
	firstHold  = 2 * time.Second
	holdGrowth = 4
)

// HandOver makes the drain that follows leave commands and jobs to the keeper, and the
// sessions to the next host on this node.
func (s *Supervisor) HandOver() { s.handingOver.Store(true) }

// Settle prepares a hand-over while the host goes on serving. It returns once no call is under
// way that has effects and is not a command, and none starts until resume is called. It kills
// nothing, and has one caller at a time.
//
// One slow call must not hold up every session. So new calls may start while the present ones
// finish, and are only then held back. If some of those are slow too, it begins again with a
// longer hold, so that a host that is never quiet still gets there.
func (s *Supervisor) Settle(ctx context.Context) (resume func(), err error) {
	for hold := firstHold; s.starts.await(ctx); hold *= holdGrowth {
		resume := s.starts.close()
		held, cancel := context.WithTimeout(ctx, hold)
		quiet := s.starts.await(held)
		cancel()
		if quiet {
			return resume, nil
		}
		resume()
	}
	return nil, ctx.Err()
}

// AwaitStart is the gate that [Supervisor.Settle] closes. A call passes it before its start is journaled.
func (s *Supervisor) AwaitStart(ctx context.Context, session string) error {
	for {
		s.starts.done(session) // Its calls with effects run in order, so the last one is over.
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

// startGate knows the calls that a hand-over would have to wait for. It is safe for concurrent use.
type startGate struct {
	mu sync.Mutex
	// calls has a channel for each session with such a call, which is closed at the call's end.
	calls map[string]chan struct{}
	// reopened is nil while the gate is open.
	reopened chan struct{}
}

func (g *startGate) close() (reopen func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	reopened := make(chan struct{})
	g.reopened = reopened
	return sync.OnceFunc(func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reopened = nil
		close(reopened)
	})
}

// pass counts a session's call, or returns what to wait for if the gate is closed.
func (g *startGate) pass(session string) (reopened <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reopened != nil {
		return g.reopened
	}
	if g.calls == nil {
		g.calls = map[string]chan struct{}{}
	}
	if g.calls[session] == nil {
		g.calls[session] = make(chan struct{})
	}
	return nil
}

func (g *startGate) done(session string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if ended := g.calls[session]; ended != nil {
		close(ended)
		delete(g.calls, session)
	}
}

// await reports whether the calls that are under way now end before ctx does.
func (g *startGate) await(ctx context.Context) bool {
	g.mu.Lock()
	calls := slices.Collect(maps.Values(g.calls))
	g.mu.Unlock()
	for _, ended := range calls {
		select {
		case <-ended:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
