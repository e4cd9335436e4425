package workload

import (
	"context"
	"fmt"
	"strings"

	"github.com/troupe/troupe/bench/internal/client"
	"github.com/troupe/troupe/bench/internal/report"
)

var restart = Workload{
	Name:       "restart",
	Short:      "The time from a start to the first answer, after kill -9",
	ownsServer: true,
	define: func(f Flags) round {
		sessions := f.Int("sessions", 64, 1, 4096, "sessions with history")
		each := f.Int("turns", 2, 1, 10_000, "turns in each, before the first kill")
		kills := f.Int("kills", 5, 1, 1000, "kills and starts")
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepare(ctx, 1, *sessions)
			if err != nil {
				return err
			}
			if _, err := t.drive(ctx, load{phase: "making history", sessions: all, each: *each, do: readTurn}); err != nil {
				return err
			}
			s := all[0]
			firstAnswer := report.NewLatencies()
			firstTurn := report.NewLatencies()
			err = t.each(ctx, "measuring", *kills, 1, func(ctx context.Context, _ int) error {
				t.kill()
				if err := t.start(ctx); err != nil {
					return err
				}
				if err := t.checkHistory(ctx, s); err != nil {
					return err
				}
				firstAnswer.Add(t.sinceStart())
				if err := t.client.Subscribe(ctx, 1); err != nil {
					return err
				}
				s = t.client.Adopt(s)
				defer func() { firstTurn.Add(t.sinceStart()) }()
				return readTurn(ctx, s)
			})
			t.tally.AddLatencies("start to first answer", firstAnswer)
			t.tally.AddLatencies("start to first turn's end", firstTurn)
			return err
		}
	},
}

// checkHistory reads the end of a session, which must hold a whole answer.
func (t *Trial) checkHistory(ctx context.Context, s *client.Session) error {
	messages, err := t.client.Get(ctx, s.Path()+"/message?limit=2")
	if err == nil && !strings.Contains(messages.Raw, strings.Join(answer, "")) {
		return fmt.Errorf("%s has lost its last answer: %.300s", s.ID, messages.Raw)
	}
	return err
}
