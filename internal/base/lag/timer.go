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
// this process was stopped or its machine frozen. Otherwise it would fire on
// resuming, before anyone has read what arrived meanwhile. A pause costs it at most
// one sixteenth of its time, or one second.
type Timer struct {
	f   func()
	now func() time.Time

	mu     sync.Mutex
	timer  *time.Timer
	left   time.Duration // 0 unless the timer runs
	slice  time.Duration
	due    time.Time // when the current slice should end
	pauses int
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
	t.left = max(d, 1)
	t.slice = max(d/timerSlices, minSlice)
	t.pauses = 0
	t.arm()
}

// Stop prevents the call, unless the timer has already expired.
func (t *Timer) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.left = 0
	t.timer.Stop()
}

func (t *Timer) arm() {
	t.slice = min(t.slice, t.left)
	t.due = t.now().Add(t.slice)
	if t.timer == nil {
		t.timer = time.AfterFunc(t.slice, t.tick)
	} else {
		t.timer.Reset(t.slice)
	}
}

func (t *Timer) tick() {
	expired := t.endSlice()
	if expired {
		t.f()
	}
}

// endSlice counts the slice that has ended, and starts the next if time is left.
func (t *Timer) endSlice() (expired bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	late := t.now().Sub(t.due)
	switch {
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
	return timeoutContext{ctx, cause}, func() {
		timer.Stop()
		cancel(nil)
	}
}

// A timeoutContext reports [context.DeadlineExceeded] after its timeout, like a
// context with a deadline, and not [context.Canceled].
type timeoutContext struct {
	context.Context
	cause error
}

func (c timeoutContext) Err() error {
	err := c.Context.Err()
	if err != nil && errors.Is(context.Cause(c.Context), c.cause) {
		return context.DeadlineExceeded
	}
	return err
}
