package workload

import (
	"context"
	"time"

	"github.com/troupe/troupe/bench/internal/report"
)

var streams = Workload{
	Name:  "streams",
	Short: "Memory and CPU while many sessions stream at once",
	define: func(f Flags) round {
		sessions := f.Int("sessions", 200, 1, maxSessions, "sessions that stream")
		hold := f.Duration("hold", 5*time.Second, time.Millisecond, 10*time.Minute, "how long all of them stream")
		pace := paceFlag(f, 100*time.Millisecond)
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepare(ctx, 1, *sessions)
			if err != nil {
				return err
			}
			start := time.Now()
			s, err := t.stream(ctx, all, *pace)
			if err != nil {
				return err
			}
			t.addTime("until all stream", time.Since(start))
			t.progress.begin("streaming", 1)
			w, err := t.watch(func() error { return pause(ctx, *hold) })
			if err != nil {
				return err
			}
			if w.after.known {
				used := w.after.usage.CPU - w.before.usage.CPU
				percent := 100 * used.Seconds() / w.elapsed.Seconds()
				t.tally.Add("server CPU while streaming", "% of a core", report.Lower, percent)
			}
			if err := t.finish(ctx, s); err != nil {
				return err
			}
			// Read again, so that the peak includes the moment when all the turns end together.
			w.after, err = t.read()
			t.addPeak(w)
			return err
		}
	},
}
