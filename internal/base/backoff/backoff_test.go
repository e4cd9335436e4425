package backoff

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelayDoublesUpToMax(t *testing.T) {
	usual := Policy{Min: time.Second, Max: 5 * time.Second}
	for _, c := range []struct {
		policy  Policy
		attempt int
		want    time.Duration
	}{
		{usual, math.MinInt, time.Second},
		{usual, 0, time.Second},
		{usual, 1, time.Second},
		{usual, 2, 2 * time.Second},
		{usual, 3, 4 * time.Second},
		{usual, 4, 5 * time.Second},
		{usual, 64, 5 * time.Second},
		{usual, math.MaxInt, 5 * time.Second},
		{Policy{Min: time.Minute, Max: time.Second}, 1, time.Second},
		{Policy{Min: time.Hour, Max: math.MaxInt64}, 40, math.MaxInt64},
		{Policy{Max: time.Second}, 100, 0},
	} {
		if got := c.policy.Delay(c.attempt); got != c.want {
			t.Errorf("%+v.Delay(%d) = %v, want %v", c.policy, c.attempt, got, c.want)
		}
	}
}

func TestJitterOnlyShortensADelay(t *testing.T) {
	policy := Policy{Min: time.Second, Max: 4 * time.Second, Jitter: 0.25}
	seen := map[time.Duration]bool{}
	for range 1000 {
		delay := policy.Delay(9)
		if delay < 3*time.Second || delay > 4*time.Second {
			t.Fatalf("Delay = %v, want 3s to 4s", delay)
		}
		seen[delay] = true
	}
	if len(seen) == 1 {
		t.Error("every delay was the same")
	}
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		policy := Policy{Min: time.Second, Max: time.Minute}
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		start := time.Now()
		if ok := policy.Sleep(ctx, 2); !ok || time.Since(start) != 2*time.Second {
			t.Errorf("Sleep = %v after %v, want true after 2s", ok, time.Since(start))
		}
		if ok := policy.Sleep(ctx, 3); ok || time.Since(start) != 3*time.Second {
			t.Errorf("Sleep = %v after %v, want false after 3s", ok, time.Since(start))
		}
	})
}
