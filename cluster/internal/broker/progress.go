package broker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

// nudgeInterval is how long Await trusts the feed before it has Follow poll.
const nudgeInterval = 25 * time.Millisecond

// progress is how far Follow is, and who waits for it.
type progress struct {
	position atomic.Uint64
	// nudge has Follow poll now.
	nudge await.Flag

	mu      sync.Mutex
	waiters map[chan struct{}]uint64
	stopped error // Why Follow has returned.
}

// Position returns the sequence up to which Follow has applied the log.
func (l *Log) Position() uint64 { return l.progress.position.Load() }

// Await returns once Follow has applied everything up to seq. It fails if Follow
// has ended short of that.
func (l *Log) Await(ctx context.Context, seq uint64) error {
	if l.Position() >= seq {
		return nil
	}
	p := &l.progress
	woken := make(chan struct{})
	p.update(func() { p.waiters[woken] = seq })
	tick := time.NewTicker(nudgeInterval)
	defer tick.Stop()
	for {
		select {
		case <-woken:
			if l.Position() >= seq {
				return nil
			}
			return fmt.Errorf("%s is no longer followed: %w", l.stream, p.stopped)
		case <-tick.C:
			p.nudge.Raise()
		case <-ctx.Done():
			p.update(func() { delete(p.waiters, woken) })
			return fmt.Errorf("catch up with %s: %w", l.stream, ctx.Err())
		}
	}
}

// update makes a change, and wakes those who need wait no longer.
func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	for woken, seq := range p.waiters {
		if seq <= p.position.Load() || p.stopped != nil {
			close(woken)
			delete(p.waiters, woken)
		}
	}
}

func (p *progress) advance(seq uint64) { p.update(func() { p.position.Store(seq) }) }
