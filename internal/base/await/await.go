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

// A Flag tells one receiver to look again. Receiving lowers it, however often it
// was raised.
type Flag chan struct{}

// NewFlag returns a flag that is down.
func NewFlag() Flag { return make(Flag, 1) }

// Raise never blocks.
func (f Flag) Raise() {
	select {
	case f <- struct{}{}:
	default:
	}
}
