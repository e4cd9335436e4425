package process

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxLateKill is how long a late renewal waits for the trees of the expired lease to end.
const maxLateKill = time.Second

// ErrLeaseOver is returned by a Start that comes after the lease has run out.
var ErrLeaseOver = errors.New("this node's lease has run out, so it may start no process")

// A deadline is a reading of sharedClock. Zero means no deadline.
type deadline time.Duration

// sharedClock reads the same in every process, cannot be set, and runs on while
// the machine sleeps.
func sharedClock() time.Duration {
	var now unix.Timespec
	if err := unix.ClockGettime(sharedClockID, &now); err != nil {
		panic(fmt.Errorf("read the clock: %w", err))
	}
	return time.Duration(now.Nano())
}

func deadlineAt(t time.Time) deadline {
	now := sharedClock() // First, so that a stall after it can only shorten the lease.
	return deadline(max(1, now+min(time.Until(t), math.MaxInt64-now)))
}

func (d deadline) left() time.Duration { return time.Duration(d) - sharedClock() }

func (d deadline) passed() bool { return d != 0 && d.left() <= 0 }

// Lease lets trees run until the given time, which should come from time.Now.
// Then the watchdog kills them all, even if the host is frozen, and Start returns
// ErrLeaseOver until the next Lease. Before the first Lease there is no deadline.
func (m *Manager) Lease(until time.Time) {
	next := deadlineAt(until)
	m.leasing.Lock()
	defer m.leasing.Unlock()
	if deadline(m.lease.Load()).passed() {
		// A starved watchdog could read the new deadline before it acts on the old.
		ctx, cancel := context.WithTimeout(context.Background(), maxLateKill)
		defer cancel()
		_ = m.KillAll(ctx) // On a timeout, every remaining process has been sent KILL.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watchdog != nil && !m.closed {
		m.watchdog.setLease(next)
	}
	m.lease.Store(int64(next)) // Last, so that the renewal is on the lifeline before a new tree starts.
}

// KillAll kills every tree with no grace period, and returns nil once all have ended.
// Each tree's owner must still call Stop, and new trees may start.
func (m *Manager) KillAll(ctx context.Context) error {
	m.mu.Lock()
	trees := slices.Collect(maps.Keys(m.trees))
	m.mu.Unlock()
	errs := make([]error, len(trees))
	var kills sync.WaitGroup
	for i, t := range trees {
		kills.Go(func() {
			if t.inUse() { // This also waits for a Start that is under way.
				errs[i] = t.members.kill(ctx)
			}
		})
	}
	kills.Wait()
	if errors.Join(errs...) != nil {
		return fmt.Errorf("kill every process tree: %w", ctx.Err())
	}
	return nil
}
