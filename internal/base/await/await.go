// Package await has the ways in which Troupe's loops wait: for a time, for a flag, and
// for a semaphore. None starts a goroutine.
package await

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// A Flag wakes one receiver to check for changes. However often it was raised, one
// receive lowers it.
type Flag chan struct{}

// NewFlag returns a flag that is down.
func NewFlag() Flag { return make(Flag, 1) }

// Raise sets the flag. It never blocks.
func (f Flag) Raise() {
	select {
	case f <- struct{}{}:
	default:
	}
}

// A Semaphore has room for as many holders as its capacity. Make one with make.
type Semaphore chan struct{}

// Acquire waits for room. If ctx ends first, it returns the cause.
func (s Semaphore) Acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// TryAcquire reports whether there was room.
func (s Semaphore) TryAcquire() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

// Release gives back what was acquired.
func (s Semaphore) Release() { <-s }
