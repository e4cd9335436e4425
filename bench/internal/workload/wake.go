package workload

import (
	"context"
	"time"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
)

var wake = Workload{
	Name:       "wake",
	Short:      "A prompt to a long session that has left memory",
	ownsServer: true,
	define: func(f Flags) round {
		events := f.Int("events", 1000, 1, 100_000, "durable events in each session")
		sessions := f.Int("sessions", 10, 1, 1000, "sessions to wake, one at a time")
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepare(ctx, 1, *sessions)
			if err != nil {
				return err
			}
			if err := t.each(ctx, "making history", len(all), setupWorkers, func(ctx context.Context, i int) error {
				return fill(ctx, all[i], *events)
			}); err != nil {
				return err
			}
			// A restart is the one way to be sure that no session is in memory.
			if err := t.reopen(ctx); err != nil {
				return err
			}
			if _, err := t.prepare(ctx, 1, 0); err != nil {
				return err
			}
			_, err = t.watch(func() error { return t.measureWakes(ctx, all) })
			return err
		}
	},
}

func fill(ctx context.Context, s *client.Session, events int) error {
	for {
		if seen, _ := s.Seen(); seen >= events {
			return nil
		}
		if err := readTurn(ctx, s); err != nil {
			return err
		}
	}
}

func (t *Trial) measureWakes(ctx context.Context, all []*client.Session) error {
	admitted, first, second := report.NewLatencies(), report.NewLatencies(), report.NewLatencies()
	err := t.each(ctx, "measuring", len(all), 1, func(ctx context.Context, i int) error {
		s := t.client.Adopt(all[i])
		start := time.Now()
		turn, err := s.Prompt(ctx, readScript())
		if err != nil {
			return err
		}
		admitted.Add(time.Since(start))
		if err := turn.Wait(ctx); err != nil {
			return err
		}
		first.Add(time.Since(start))
		return second.Time(func() error { return readTurn(ctx, s) })
	})
	t.tally.AddLatencies("waking prompt", admitted)
	t.tally.AddLatencies("waking turn", first)
	t.tally.AddLatencies("next turn", second)
	return err
}
