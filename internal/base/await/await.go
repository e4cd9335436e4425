// Package await has the two ways in which Troupe's loops wait: for a time, and for
// a flag. Neither starts a goroutine.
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
