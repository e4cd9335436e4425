package workload

import (
	"context"
	"io"
	"math"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
)

func TestAFixedRateTimesFromTheIntendedSend(t *testing.T) {
	// Ten calls take 200 ms each. At 10 a second the last is due at 0.9 s and ends at 2 s.
	for rate, want := range map[int]float64{0: 200, 1: 200, 10: 1100} {
		synctest.Test(t, func(t *testing.T) {
			trial := &Trial{progress: startProgress(io.Discard, "")}
			defer trial.progress.stop(nil)
			latencies, err := trial.drive(t.Context(), load{
				sessions: make([]*client.Session, 1), each: 10, rate: rate,
				do: func(ctx context.Context, _ *client.Session) error { return pause(ctx, 200*time.Millisecond) },
			})
			var tally report.Tally
			tally.AddLatencies("call", latencies)
			metrics, _ := tally.Figures()
			if longest := metrics[2].Value; err != nil || math.Abs(longest-want) > 2 {
				t.Errorf("at rate %d the longest took %v ms, want %v (%v)", rate, longest, want, err)
			}
		})
	}
}

func TestContendersTakeTurnsToGoFirst(t *testing.T) {
	var order []string
	w := Workload{local: []string{"a", "b"}, define: func(Flags) round {
		return func(_ context.Context, t *Trial) error {
			order = append(order, t.name)
			return nil
		}
	}}
	_, err := Run(t.Context(), Options{Dir: t.TempDir(), Rounds: 3, Progress: io.Discard}, []*Plan{w.Plan()})
	if got := strings.Join(order, ""); err != nil || got != "abbaab" {
		t.Errorf("the order is %q (%v)", got, err)
	}
}

func TestBusiestSlidesItsWindow(t *testing.T) {
	var times []time.Time
	for _, ms := range []int64{2500, 0, 900, 1100, 1200, 1900} {
		times = append(times, time.UnixMilli(ms))
	}
	if got := busiest(times, time.Second); got != 3 {
		t.Errorf("got %d, want 3", got)
	}
}

func TestOnlyLoopbackCounts(t *testing.T) {
	for host, want := range map[string]bool{"localhost": true, "127.0.0.2": true, "::1": true, "": false, "not a host": false, "0.0.0.0": false} {
		if isLoopback(host) != want {
			t.Errorf("isLoopback(%q) is not %v", host, want)
		}
	}
}

func TestTooManySocketsAreRefused(t *testing.T) {
	if err := checkSockets(1, 1); err != nil {
		t.Error(err)
	}
	if err := checkSockets(0, 1<<16); err == nil && runtime.GOOS == "linux" {
		t.Error("more ports than exist were allowed")
	}
	if err := checkSockets(1<<31, 0); err == nil && runtime.GOOS == "linux" {
		t.Error("more files than Linux can open were allowed")
	}
}
