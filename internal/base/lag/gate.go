package lag

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// MaxWaiting bounds the work that waits at a gate.
	MaxWaiting = 1024
	// maxWait bounds how long it waits.
	maxWait = 10 * time.Second
	// memory is how long the rationing lasts after the last sign of overload.
	memory = 500 * time.Millisecond
	// A lag under this part of the limit shows cores to spare.
	idleShare = 20
)

// ErrFull refuses work that finds [MaxWaiting] others waiting, or has waited too long.
var ErrFull = errors.New("too much work is waiting")

// Gate holds new work back while the lag is over its Limit. Work is far cheaper to
// admit than to do, so the gate does not just open again: each timely measurement
// lets a Ration through. The longer the lag, the fewer measurements there are, and
// the rate settles at what the process can carry.
type Gate struct {
	Limit  time.Duration
	Ration int

	mu        sync.Mutex
	rationing bool
	lastSign  time.Time
	waiting   []chan struct{}
}

// Observe takes the lag that was measured at now.
func (g *Gate) Observe(now time.Time, lag time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if lag > g.Limit {
		g.rationing, g.lastSign = true, now
		return
	}
	if len(g.waiting) > g.Ration && lag > g.Limit/idleShare {
		g.lastSign = now
	}
	passing := min(g.Ration, len(g.waiting))
	if now.Sub(g.lastSign) >= memory {
		g.rationing, passing = false, len(g.waiting)
	}
	for _, turn := range g.waiting[:passing] {
		close(turn)
	}
	g.waiting = g.waiting[passing:]
}

// Rationing reports whether the gate needs more measurements to open.
func (g *Gate) Rationing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rationing
}

// Open ends the rationing, for a caller that stops measuring.
func (g *Gate) Open() { g.Observe(time.Now().Add(memory), 0) }

// Enter returns nil once a piece of work may start. Work starts in its order of
// arrival. If ctx ends first, the error is its cause.
func (g *Gate) Enter(ctx context.Context) error {
	turn, err := g.join()
	if turn == nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, ErrFull)
	defer cancel()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other chan struct{}) bool { return other == turn })
	return context.Cause(ctx)
}

func (g *Gate) join() (chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !g.rationing:
		return nil, nil
	case len(g.waiting) >= MaxWaiting:
		return nil, ErrFull
	}
	turn := make(chan struct{})
	g.waiting = append(g.waiting, turn)
	return turn, nil
}
