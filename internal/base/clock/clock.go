// Package clock is the time as a dependency, so that a test can move it by hand.
//
// It guarantees that [Sleep] leaves no timer behind.
package clock

import (
	"context"
	"time"
)

// Clock tells the time and sets timers.
type Clock interface {
	Now() time.Time
	// AfterFunc is [time.AfterFunc], and stop is the timer's Stop.
	AfterFunc(d time.Duration, f func()) (stop func() bool)
}

// System is the machine's clock.
type System struct{}

// Now is [time.Now].
func (System) Now() time.Time { return time.Now() }

// AfterFunc is [time.AfterFunc].
func (System) AfterFunc(d time.Duration, f func()) func() bool { return time.AfterFunc(d, f).Stop }

// Sleep waits for d to pass on c. If ctx ends first, it returns the context's error.
func Sleep(ctx context.Context, c Clock, d time.Duration) error {
	done := make(chan struct{})
	stop := c.AfterFunc(d, func() { close(done) })
	defer stop()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
