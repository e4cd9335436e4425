package workload

import "context"

var turns = Workload{
	Name:  "turns",
	Short: "Turns a second: a prompt, one read call and a 50-delta answer",
	define: func(f Flags) round {
		sessions := f.Int("sessions", 64, 1, maxSessions, "sessions that run at once")
		each := f.Int("turns", 10, 1, 10_000, "turns in each session")
		subscribers := f.Int("subscribers", 1, 1, 10_000, "event streams; a turn ends when all have seen it")
		rate := rateFlag(f, "turns")
		return func(ctx context.Context, t *Trial) error {
			if err := checkSockets(2**sessions+*subscribers, *sessions+*subscribers); err != nil {
				return err
			}
			all, err := t.prepare(ctx, *subscribers, *sessions)
			if err != nil {
				return err
			}
			return t.measure(ctx, "turn", load{sessions: all, each: *each, rate: *rate, do: readTurn})
		}
	},
}
