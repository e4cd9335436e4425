package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/bench/internal/report"
)

const (
	listPage = 50
	listings = 100
)

var stored = Workload{
	Name:       "stored",
	Short:      "Start-up, idle memory, listing and the first prompt, with many stored sessions",
	ownsServer: true,
	define: func(f Flags) round {
		sessions := f.Int("sessions", 100_000, 1, 10_000_000, "stored sessions")
		idle := f.Duration("idle", 2*time.Second, 0, 10*time.Minute, "the wait before memory is read")
		return func(ctx context.Context, t *Trial) error {
			oldest, err := t.create(ctx)
			if err != nil {
				return err
			}
			if err := t.each(ctx, "storing sessions", *sessions-1, setupWorkers, func(ctx context.Context, _ int) error {
				_, err := t.create(ctx)
				return err
			}); err != nil {
				return err
			}
			if err := t.reopen(ctx); err != nil {
				return err
			}
			t.addTime("start-up", t.sinceStart())
			if err := pause(ctx, *idle); err != nil {
				return err
			}
			if usage, ok := t.process.Usage(); ok {
				t.tally.Add("idle memory", "MiB", report.Lower, float64(usage.Resident)/mebibyte)
			}
			_, err = t.watch(func() error {
				if err := t.measureListing(ctx, min(*sessions, listPage)); err != nil {
					return err
				}
				return t.measureFirstTurn(ctx, oldest)
			})
			return err
		}
	},
}

func (t *Trial) measureListing(ctx context.Context, want int) error {
	latencies := report.NewLatencies()
	defer t.tally.AddLatencies("listing", latencies)
	return t.each(ctx, "listing", listings, 1, func(ctx context.Context, _ int) error {
		return latencies.Time(func() error {
			page, err := t.client.Get(ctx, fmt.Sprint("/api/session?limit=", listPage))
			if got := int(page.Get("data.#").Int()); err == nil && got != want {
				return fmt.Errorf("the list has %d sessions, not %d", got, want)
			}
			return err
		})
	})
}

func (t *Trial) measureFirstTurn(ctx context.Context, id string) error {
	if err := t.client.Subscribe(ctx, 1); err != nil {
		return err
	}
	start := time.Now()
	turn, err := t.client.Follow(id).Prompt(ctx, readScript())
	if err != nil {
		return err
	}
	t.addTime("first prompt", time.Since(start))
	err = turn.Wait(ctx)
	t.addTime("first turn", time.Since(start))
	return err
}
