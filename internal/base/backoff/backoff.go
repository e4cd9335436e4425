// Package backoff computes the delays between retries. A delay doubles with each
// failed attempt, never exceeds its cap and never overflows. What to retry, and
// when to give up, is the caller's decision.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/troupe/troupe/internal/base/await"
)

// A Policy describes a series of delays. It has no state, so it can be shared.
type Policy struct {
	// Min is the first delay.
	Min time.Duration
	// Max caps every delay, including the first.
	Max time.Duration
	// Jitter, from 0 to 1, is the largest share of a delay that is taken off at
	// random, so that callers which failed together do not retry together.
	Jitter float64
}

// Delay returns how long to wait after the given attempt has failed. Attempts
// count from 1: Delay(1) is Min, Delay(2) is twice that, and so on up to Max.
// A number below 1 counts as 1.
func (p Policy) Delay(attempt int) time.Duration {
	doublings := max(attempt, 1) - 1
	delay := p.Max
	// Shifting Max down, unlike shifting Min up, cannot overflow.
	if p.Min <= p.Max>>doublings {
		delay = p.Min << doublings
	}
	if p.Jitter > 0 {
		delay -= time.Duration(rand.Float64() * p.Jitter * float64(delay))
	}
	return delay
}

// Sleep waits for Delay(attempt). It reports false if ctx ended first.
func (p Policy) Sleep(ctx context.Context, attempt int) bool {
	return await.Sleep(ctx, p.Delay(attempt))
}
