package lag

import (
	"sync/atomic"
	"time"
)

const (
	// patience is how long the lag must stay over the limit before it is an overload.
	patience = time.Second
	// memory is how long an overload is remembered. Meanwhile the gate closes at
	// once, which holds the lag near its limit.
	memory = 2 * time.Second
)

// Gate turns measurements into a verdict. One goroutine calls Observe, and any
// may call Closed.
type Gate struct {
	Limit time.Duration

	closed     atomic.Bool
	overSince  time.Time
	lastClosed time.Time
}

// Observe takes the lag that was measured at now.
func (g *Gate) Observe(now time.Time, lag time.Duration) {
	if lag <= g.Limit {
		g.overSince = time.Time{}
		g.closed.Store(false)
		return
	}
	if g.overSince.IsZero() {
		g.overSince = now
	}
	if now.Sub(g.overSince) >= patience || now.Sub(g.lastClosed) < memory {
		g.lastClosed = now
		g.closed.Store(true)
	}
}

// Closed reports whether new work should be refused.
func (g *Gate) Closed() bool { return g.closed.Load() }
