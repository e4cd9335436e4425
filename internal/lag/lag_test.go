package lag

import (
	"context"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestGate(t *testing.T) {
	const low, high = time.Millisecond, time.Second
	g := Gate{Limit: 50 * time.Millisecond}
	now := time.Unix(1_000_000, 0)
	for _, step := range []struct {
		after, lag time.Duration
		closed     bool
		why        string
	}{
		{0, high, false, "one stall is no overload"},
		{patience - 1, high, false, "nor is a short burst"},
		{1, low, false, "the burst is over"},
		{1, high, false, "the next one starts afresh"},
		{patience, high, true, "it has lasted"},
		{1, low, false, "there is room again"},
		{1, high, true, "the overload is remembered"},
		{1, low, false, "there is room again"},
		{memory, high, false, "the overload is forgotten"},
	} {
		now = now.Add(step.after)
		if g.Observe(now, step.lag); g.Closed() != step.closed {
			t.Fatalf("Closed() = %t, but %s", g.Closed(), step.why)
		}
	}
}

func TestProbeGetsItsByteAndLeavesNothing(t *testing.T) {
	defer goleak.VerifyNone(t)
	p, err := NewProbe()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 3 {
		g := Gate{Limit: time.Hour}
		g.closed.Store(true)
		if p.Measure(ctx, &g); g.Closed() {
			t.Fatal("the byte never arrived")
		}
	}
}
