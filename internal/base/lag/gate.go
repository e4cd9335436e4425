package lag

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/fair"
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

// ErrFull refuses work that has waited too long. Beyond [MaxWaiting], it refuses the newest work
// of the user who has the most waiting.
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
	waiting      fair.Queue[chan error]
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
	if g.waiting.Waiting() > g.Ration && lag > g.Limit/idleShare {
		g.lastOverload = now
	}
	passing := min(g.Ration, g.waiting.Waiting())
	if now.Sub(g.lastOverload) >= cooldown {
		g.rationing = false
		passing = g.waiting.Waiting()
	}
	for range passing {
		g.settle(g.waiting.Next(), nil)
	}
}

// Rationing reports whether the gate needs more measurements to open.
func (g *Gate) Rationing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.rationing
}

// Open ends the rationing, for a caller that stops measuring.
func (g *Gate) Open() { g.Observe(time.Now().Add(cooldown), 0) }

// Enter returns nil once a piece of a user's work may start. Users take turns, and each one's
// work starts in its order of arrival. If ctx ends first, the error is its cause.
func (g *Gate) Enter(ctx context.Context, user string) error {
	verdict := g.enqueue(user)
	if verdict == nil {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, ErrFull)
	defer cancel()
	select {
	case err := <-verdict:
		return err
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.waiting.Remove(verdict)
	return context.Cause(ctx)
}

// enqueue returns a channel that says whether the work may start, or nil if it need not wait.
func (g *Gate) enqueue(user string) chan error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.rationing {
		return nil
	}
	verdict := make(chan error, 1)
	g.waiting.Add(verdict, fair.Claim{User: user})
	if g.waiting.Waiting() > MaxWaiting {
		g.settle(g.waiting.Last(), ErrFull)
	}
	return verdict
}

func (g *Gate) settle(verdict chan error, err error) {
	g.waiting.Remove(verdict)
	verdict <- err
}
