package model

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/lag"
)

const forever = time.Duration(math.MaxInt64)

// watchdog holds an attempt's timeouts, which cancel its context. They do not count
// a pause of the host. Only the attempt's goroutine calls its methods.
type watchdog struct {
	cancel context.CancelFunc
	// wait fires if the next thing that is expected takes longer than limit.
	wait    *lag.Timer
	awaited string // what is expected, for the error message
	limit   time.Duration

	// totalTimer fires if the whole attempt takes longer than total. It is nil if total is 0.
	totalTimer *lag.Timer
	total      time.Duration
	overdue    atomic.Bool // totalTimer has fired
}

func watch(ctx context.Context, e *Endpoint) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	w := &watchdog{cancel: cancel, wait: lag.AfterFunc(forever, cancel), total: e.Timeout}
	if w.total > 0 {
		w.totalTimer = lag.AfterFunc(w.total, func() {
			w.overdue.Store(true)
			cancel()
		})
	}
	w.expect("response headers", e.HeaderTimeout)
	return ctx, w
}

// expect restarts the timer, to wait for what. A zero wait means no limit.
func (w *watchdog) expect(what string, wait time.Duration) {
	if wait <= 0 {
		wait = forever
	}
	w.awaited = what
	w.limit = wait
	w.wait.Reset(wait)
}

// failure names the timeout that ended the attempt.
func (w *watchdog) failure() *Error {
	if w.overdue.Load() {
		return transient(FailureTimeout, "The provider did not finish its reply within %v", w.total)
	}
	return transient(FailureTimeout, "The provider sent no %s for %v", w.awaited, w.limit)
}

func (w *watchdog) stop() {
	w.wait.Stop()
	if w.totalTimer != nil {
		w.totalTimer.Stop()
	}
	w.cancel()
}
