package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/persistence"
)

// Repair rebuilds a damaged journal from what can be read of it, and leaves a sound one as
// it is. No host may have the data folder open. It needs no config and runs no session.
func Repair(ctx context.Context, dataDir string, progress func(backup.Progress)) (backup.Repaired, error) {
	var report backup.Repaired
	rebuild := func(from *persistence.Salvage, to *persistence.Journal) (damaged bool, err error) {
		report.Problems = from.Problems
		report.LostWrites = from.LostWrites
		if err := salvageStreams(ctx, from, to, &report, progress); err != nil {
			return false, err
		}
		return len(report.Problems) > 0 || len(report.Losses) > 0 || len(report.Mended) > 0, nil
	}
	kept, err := persistence.Repair(ctx, dataDir, rebuild)
	report.Kept = kept
	if kept == "" {
		report.Unknown = nil // They were made unknown only in the rebuilt journal, which is not used.
	}
	return report, err
}

func salvageStreams(
	ctx context.Context,
	from *persistence.Salvage,
	to *persistence.Journal,
	report *backup.Repaired,
	progress func(backup.Progress),
) error {
	streams, err := from.Streams()
	if err != nil {
		return err
	}
	env := lifecycle.Env{Policy: &lifecycle.Policy{}, Now: millis(time.Now())}
	// The damage may hide the budgets' streams, but their names are known.
	streams = append(streams, store.BudgetStreams(env.Now)...)
	slices.Sort(streams)
	streams = slices.Compact(streams)

	for i, stream := range streams {
		if err := ctx.Err(); err != nil {
			return err
		}
		progress(backup.Progress{Task: "Salvaging sessions", Done: int64(i), Total: int64(len(streams))})
		salvaged, err := store.Salvage(from, to, stream, env)
		if err != nil {
			return err
		}
		report.LastEvent = max(report.LastEvent, salvaged.Last)
		if salvaged.Session {
			report.Sessions++
		}
		if salvaged.Frozen {
			report.Unknown = append(report.Unknown, stream)
		}
		if salvaged.Mended {
			report.Mended = append(report.Mended, stream)
		}
		if salvaged.Loss != "" {
			report.Losses = append(report.Losses, backup.Loss{Stream: stream, Problem: salvaged.Loss})
		}
	}
	return nil
}
