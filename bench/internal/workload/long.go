package workload

import "context"

var long = Workload{
	Name:  "long",
	Short: "One turn, late in a long session",
	define: func(f Flags) round {
		history := f.Int("history", 300, 0, 10_000, "turns before the measured ones")
		measured := f.Int("turns", 30, 1, 10_000, "turns to measure")
		return func(ctx context.Context, t *Trial) error {
			one, err := t.prepare(ctx, 1, 1)
			if err != nil {
				return err
			}
			if _, err := t.drive(ctx, load{phase: "making history", sessions: one, each: *history, do: readTurn}); err != nil {
				return err
			}
			return t.measure(ctx, "turn", load{sessions: one, each: *measured, do: readTurn})
		}
	},
}
