package workload

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/bench/internal/report"
)

var recovery = Workload{
	Name:       "recover",
	Short:      "Resuming the turns that kill -9 cut off, and the burst of model calls",
	ownsServer: true,
	troupeOnly: "OpenCode's plain serve resumes no turn by itself",
	define: func(f Flags) round {
		sessions := f.Int("sessions", 500, 1, maxSessions, "sessions that stream when the server is killed")
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepare(ctx, 1, *sessions)
			if err != nil {
				return err
			}
			s, err := t.stream(ctx, all, time.Minute)
			if err != nil {
				return err
			}
			t.kill()
			close(s.released) // From now on the model answers at once.
			if err := t.start(ctx); err != nil {
				return err
			}
			t.addTime("start-up", t.sinceStart())
			w, err := t.watch(func() error { return t.awaitRecovery(ctx, s) })
			if err != nil {
				return err
			}
			t.addPeak(w)
			return t.checkRecovered(ctx, s)
		}
	},
}

// awaitRecovery waits until every turn has been resumed and has ended. It sends nothing
// to a session, since that would wake it.
func (t *Trial) awaitRecovery(ctx context.Context, s *streaming) error {
	if err := t.each(ctx, "recovering", len(s.turns), 1, func(ctx context.Context, i int) error {
		return t.client.Poll(ctx, s.sessions[i].ID+" to ask the model again", func() (bool, error) {
			return len(s.turns[i].Script.Asked()) > 1, nil
		})
	}); err != nil {
		return err
	}
	defer func() { t.addTime("start to all finished", t.sinceStart()) }()
	return t.awaitIdle(ctx)
}

func (t *Trial) checkRecovered(ctx context.Context, s *streaming) error {
	var asked []time.Time
	for _, turn := range s.turns {
		asked = append(asked, turn.Script.Asked()[1:]...)
		t.model.Remove(turn.Script)
	}
	t.tally.Add("model requests per session", "", report.Lower, float64(len(asked))/float64(len(s.turns)))
	t.tally.Add("most model requests in 1 s", "", report.Lower, float64(busiest(asked, time.Second)))
	t.tally.Add("most model requests in 100 ms", "", report.Lower, float64(busiest(asked, 100*time.Millisecond)))
	return t.checkSucceeded(ctx, s)
}

func (t *Trial) checkSucceeded(ctx context.Context, s *streaming) error {
	return t.each(ctx, "checking outcomes", len(s.sessions), setupWorkers, func(ctx context.Context, i int) error {
		info, err := t.client.Get(ctx, s.sessions[i].Path())
		if outcome := info.Get("data.outcome").Str; err == nil && outcome != "succeeded" {
			return fmt.Errorf("%s: the recovered turn's outcome is %q", s.sessions[i].ID, outcome)
		}
		return err
	})
}

// busiest returns the largest number of times that fall in one window of length span.
func busiest(times []time.Time, span time.Duration) (most int) {
	slices.SortFunc(times, time.Time.Compare)
	first := 0
	for last, at := range times {
		for at.Sub(times[first]) >= span {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}
