package workload

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
)

var overload = Workload{
	Name:  "overload",
	Short: "Twice the load that the server can handle: refusals, memory and interrupts",
	define: func(f Flags) round {
		sample := f.Int("sample", 512, 1, maxSessions, "turns to run first, to find the server's capacity")
		duration := f.Duration("duration", 5*time.Second, time.Millisecond, 10*time.Minute, "how long the overload lasts")
		most := f.Int("sessions", 8000, 1, maxSessions, "the most turns to offer, each in a new session")
		interrupts := f.Int("interrupts", 20, 0, 200, "streams to interrupt during the overload")
		return func(ctx context.Context, t *Trial) error {
			if err := checkSockets(2**most+*interrupts, *most+*interrupts); err != nil {
				return err
			}
			carried, err := t.capacity(ctx, *sample)
			if err != nil {
				return err
			}
			rate := max(1, int(2*carried))
			offered := min(*most, max(1, int(float64(rate)*duration.Seconds())))
			all, err := t.sessions(ctx, *interrupts+offered)
			if err != nil {
				return err
			}
			toInterrupt, err := t.stream(ctx, all[:*interrupts], time.Second)
			if err != nil {
				return err
			}
			t.tally.Add("carried", "/s", report.Higher, carried)
			t.tally.Add("offered", "/s", report.Neither, float64(rate))
			return t.flood(ctx, all[*interrupts:], rate, toInterrupt)
		}
	},
}

// capacity runs one turn in each of n new sessions, and returns the turns per second.
func (t *Trial) capacity(ctx context.Context, n int) (float64, error) {
	all, err := t.prepare(ctx, 1, n)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = t.each(ctx, "finding the capacity", n, setupWorkers, func(ctx context.Context, i int) error {
		return readTurn(ctx, all[i])
	})
	return float64(n) / time.Since(start).Seconds(), err
}

// flood offers a turn in each session, and meanwhile interrupts the victims.
func (t *Trial) flood(ctx context.Context, all []*client.Session, rate int, toInterrupt *streaming) error {
	var (
		refused atomic.Int64
		turns   *report.Latencies
		stopped = report.NewLatencies()
		length  = time.Duration(len(all)) * time.Second / time.Duration(rate)
	)
	offer := func(ctx context.Context, s *client.Session) error {
		err := readTurn(ctx, s)
		refusal, ok := errors.AsType[*client.StatusError](err)
		if !ok || refusal.Status != http.StatusTooManyRequests {
			return err
		}
		if refusal.RetryAfter == "" {
			return fmt.Errorf("a refusal has no Retry-After: %w", err)
		}
		refused.Add(1)
		return errSkipped
	}
	w, err := t.watch(func() error {
		n := len(toInterrupt.turns)
		return parallel(ctx, n+1, n+1, func(ctx context.Context, i int) (err error) {
			if i == n {
				turns, err = t.drive(ctx, load{phase: "measuring", sessions: all, each: 1, rate: rate, do: offer})
				return err
			}
			due := time.Now().Add(length * time.Duration(i+1) / time.Duration(n))
			if err := pause(ctx, time.Until(due)); err != nil {
				return err
			}
			defer func() { stopped.Add(time.Since(due)) }()
			return toInterrupt.turns[i].Interrupt(ctx)
		})
	})
	if err != nil {
		return err
	}
	t.tally.Add("offered for", "s", report.Neither, length.Seconds())
	t.tally.Add("completed", "/s", report.Higher, float64(len(all)-int(refused.Load()))/w.elapsed.Seconds())
	t.tally.Add("refused with 429", "%", report.Neither, 100*float64(refused.Load())/float64(len(all)))
	t.tally.AddLatencies("admitted turn", turns)
	t.tally.AddLatencies("interrupt to idle", stopped)
	t.addPeak(w)
	return nil
}
