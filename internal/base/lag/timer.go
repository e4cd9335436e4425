package lag

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// A Timer counts its time in up to this many slices, of at least minSlice.
	timerSlices = 16
	minSlice    = time.Second
	// minPause is how late a slice must end to show that the process did not run.
	minPause = time.Second
	// maxPauses bounds the slices that are repeated, so that a timer fires in the end.
	maxPauses = 16
)

// Timer is a timeout for someone else's work, which does not count the time that
// this process was stopped or its machine frozen. Otherwise it would fire at the
// thaw, before anyone has read what arrived meanwhile. A pause costs it at most one
// sixteenth of its time, or one second.
type Timer struct {
	f   func()
	now func() time.Time

	mu    sync.Mutex
	timer *time.Timer
	// left is 0 unless the timer runs. due is when its slice should end.
	left, slice time.Duration
	due         time.Time
	pauses      int
}

// AfterFunc calls f in a goroutine of its own after d.
func AfterFunc(d time.Duration, f func()) *Timer {
	t := &Timer{f: f, now: time.Now}
	t.Reset(d)
	return t
}

// Reset has f called after d from now, whether or not it was called before.
func (t *Timer) Reset(d time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left, t.slice, t.pauses = max(d, 1), max(d/timerSlices, minSlice), 0
	t.arm()
}

// Stop prevents a call that has not been decided on yet.
func (t *Timer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = 0
	t.timer.Stop()
}

func (t *Timer) arm() {
	t.slice = min(t.slice, t.left)
	if t.due = t.now().Add(t.slice); t.timer == nil {
		t.timer = time.AfterFunc(t.slice, t.tick)
	} else {
		t.timer.Reset(t.slice)
	}
}

func (t *Timer) tick() {
	if t.expire() {
		t.f()
	}
}

func (t *Timer) expire() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch late := t.now().Sub(t.due); {
	case t.left == 0 || late < 0: // A Stop or a Reset has overtaken this tick.
		return false
	case late >= minPause && t.pauses < maxPauses:
		t.pauses++
	default:
		t.left -= t.slice
	}
	if t.left > 0 {
		t.arm()
	}
	return t.left == 0
}

// WithTimeout is [context.WithTimeoutCause] with a [Timer]. cause may be nil.
func WithTimeout(parent context.Context, d time.Duration, cause error) (context.Context, context.CancelFunc) {
	if cause == nil {
		cause = context.DeadlineExceeded
	}
	ctx, cancel := context.WithCancelCause(parent)
	timer := AfterFunc(d, func() { cancel(cause) })
	return timed{ctx, cause}, func() {
		timer.Stop()
		cancel(nil)
	}
}

// timed tells its timeout from a cancel, as a context with a deadline does.
type timed struct {
	context.Context
	cause error
}

func (c timed) Err() error {
	err := c.Context.Err()
	if err != nil && errors.Is(context.Cause(c.Context), c.cause) {
		return context.DeadlineExceeded
	}
	return err
}
