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
	// cooldown is how long the rationing lasts after the last sign of overload.
	cooldown = 500 * time.Millisecond
	// A lag under Limit/idleShare means that the cores have time to spare.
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

	mu           sync.Mutex
	rationing    bool
	lastOverload time.Time
	waiting      []chan struct{}
}

// Observe takes the lag that was measured at now.
func (g *Gate) Observe(now time.Time, lag time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if lag > g.Limit {
		g.rationing = true
		g.lastOverload = now
		return
	}
	if len(g.waiting) > g.Ration && lag > g.Limit/idleShare {
		g.lastOverload = now
	}
	passing := min(g.Ration, len(g.waiting))
	if now.Sub(g.lastOverload) >= cooldown {
		g.rationing = false
		passing = len(g.waiting)
	}
	for _, admitted := range g.waiting[:passing] {
		close(admitted)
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
func (g *Gate) Open() { g.Observe(time.Now().Add(cooldown), 0) }

// Enter returns nil once a piece of work may start. Work starts in its order of
// arrival. If ctx ends first, the error is its cause.
func (g *Gate) Enter(ctx context.Context) error {
	admitted, err := g.enqueue()
	if admitted == nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, ErrFull)
	defer cancel()
	select {
	case <-admitted:
		return nil
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting = slices.DeleteFunc(g.waiting, func(other chan struct{}) bool { return other == admitted })
	return context.Cause(ctx)
}

// enqueue returns a channel that is closed when the work may start, or nil if it need not wait.
func (g *Gate) enqueue() (chan struct{}, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case !g.rationing:
		return nil, nil
	case len(g.waiting) >= MaxWaiting:
		return nil, ErrFull
	}
	admitted := make(chan struct{})
	g.waiting = append(g.waiting, admitted)
	return admitted, nil
}
