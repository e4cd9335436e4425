package workload

import (
	"context"
	"time"

	"github.com/troupe/troupe/bench/internal/report"
)

var interrupt = Workload{
	Name:  "interrupt",
	Short: "The time from an interrupt to an idle session, among many streams",
	define: func(f Flags) round {
		sessions := f.Int("sessions", 200, 1, maxSessions, "sessions that stream")
		count := f.Int("interrupts", 100, 1, 100_000, "interrupts, one at a time")
		pace := paceFlag(f, 100*time.Millisecond)
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepare(ctx, 1, *sessions)
			if err != nil {
				return err
			}
			s, err := t.stream(ctx, all, *pace)
			if err != nil {
				return err
			}
			latencies := report.NewLatencies()
			w, err := t.watch(func() error {
				return t.each(ctx, "measuring", *count, 1, func(ctx context.Context, n int) error {
					i := n % len(all)
					if err := latencies.Time(func() error { return s.turns[i].Interrupt(ctx) }); err != nil {
						return err
					}
					return s.start(ctx, i) // Keep the number of streams constant.
				})
			})
			if err != nil {
				return err
			}
			t.tally.AddLatencies("interrupt to idle", latencies)
			t.addPeak(w)
			return t.finish(ctx, s)
		}
	},
}
