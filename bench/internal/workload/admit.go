package workload

import (
	"context"
	"fmt"

	"github.com/troupe/troupe/bench/internal/client"
)

// warmPrompts is how many each client admits before the measured ones.
const warmPrompts = 10

var admit = Workload{
	Name:  "admit",
	Short: "Prompts admitted a second, and the wait for each",
	define: func(f Flags) round {
		clients := f.Int("clients", 64, 1, 4096, "clients, each with a session")
		each := f.Int("prompts", 100, 1, 1000, "prompts from each client")
		rate := rateFlag(f, "prompts")
		return func(ctx context.Context, t *Trial) error {
			all, err := t.prepare(ctx, 1, *clients)
			if err != nil {
				return err
			}
			do := func(ctx context.Context, s *client.Session) error { return s.Admit(ctx, "Please do this later.") }
			if _, err := t.drive(ctx, load{phase: "warming up", sessions: all, each: warmPrompts, do: do}); err != nil {
				return err
			}
			if err := t.measure(ctx, "admission", load{sessions: all, each: *each, rate: *rate, do: do}); err != nil {
				return err
			}
			return t.each(ctx, "checking inboxes", len(all), setupWorkers, func(ctx context.Context, i int) error {
				return t.checkInbox(ctx, all[i], warmPrompts+*each)
			})
		}
	},
}

func (t *Trial) checkInbox(ctx context.Context, s *client.Session, want int) error {
	inbox, err := t.client.Get(ctx, s.Path()+"/inbox")
	if err != nil {
		return err
	}
	if got := int(inbox.Get("data.#").Int()); got != want {
		return fmt.Errorf("%s: the inbox holds %d of %d admitted prompts", s.ID, got, want)
	}
	return t.client.Poll(ctx, "one event for each admitted prompt", func() (bool, error) {
		_, enqueued := s.Seen()
		return enqueued == want, nil
	})
}
