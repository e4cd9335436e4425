package model

import (
	"context"
	"math"
	"time"
)

const forever = time.Duration(math.MaxInt64)

// watchdog holds all of an attempt's timeouts in one timer, which cancels the
// attempt's context. Only the attempt's goroutine calls its methods.
type watchdog struct {
	timer  *time.Timer
	cancel context.CancelFunc
	began  time.Time
	total  time.Duration

	// The timer stands for limit: the wait for awaited or, if that is empty,
	// the whole attempt.
	awaited string
	limit   time.Duration
}

func watch(ctx context.Context, e *Endpoint) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	w := &watchdog{timer: time.AfterFunc(forever, cancel), cancel: cancel, began: time.Now(), total: e.Timeout}
	w.expect("response headers", e.HeaderTimeout)
	return ctx, w
}

// expect replaces the last wait by a new one. Zero means no bound.
func (w *watchdog) expect(what string, wait time.Duration) {
	if wait <= 0 {
		wait = forever
	}
	w.awaited, w.limit = what, wait
	if w.total > 0 {
		if left := w.total - time.Since(w.began); left <= wait {
			w.awaited, w.limit, wait = "", w.total, left
		}
	}
	w.timer.Reset(wait)
}

// failure names the timeout that ended the attempt.
func (w *watchdog) failure() *Error {
	if w.awaited == "" {
		return passing(FailureTimeout, "The provider did not finish its reply within %v", w.limit)
	}
	return passing(FailureTimeout, "The provider sent no %s for %v", w.awaited, w.limit)
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel()
}
