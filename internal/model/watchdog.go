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
	// wait stands for limit: the time to wait for awaited.
	wait    *lag.Timer
	awaited string
	limit   time.Duration
	// whole, if it is set, stands for total: the time for the whole attempt.
	whole   *lag.Timer
	total   time.Duration
	overdue atomic.Bool
}

func watch(ctx context.Context, e *Endpoint) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancel(ctx)
	w := &watchdog{cancel: cancel, wait: lag.AfterFunc(forever, cancel), total: e.Timeout}
	if w.total > 0 {
		w.whole = lag.AfterFunc(w.total, func() {
			w.overdue.Store(true)
			cancel()
		})
	}
	w.expect("response headers", e.HeaderTimeout)
	return ctx, w
}

// expect replaces the last wait by a new one. Zero means no bound.
func (w *watchdog) expect(what string, wait time.Duration) {
	if wait <= 0 {
		wait = forever
	}
	w.awaited, w.limit = what, wait
	w.wait.Reset(wait)
}

// failure names the timeout that ended the attempt.
func (w *watchdog) failure() *Error {
	if w.overdue.Load() {
		return passing(FailureTimeout, "The provider did not finish its reply within %v", w.total)
	}
	return passing(FailureTimeout, "The provider sent no %s for %v", w.awaited, w.limit)
}

func (w *watchdog) stop() {
	if w.wait.Stop(); w.whole != nil {
		w.whole.Stop()
	}
	w.cancel()
}
