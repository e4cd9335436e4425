package upkeep

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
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
	// The damage may hide the streams that budgets rest on, but their names are known.
	streams = append(streams, store.BudgetStream, store.UsageStream)
	slices.Sort(streams)
	streams = slices.Compact(streams)

	checkpoints := checkpoint.NewSalvager(from.Journal)
	keep := func(u *persistence.Update) error { return to.Mirror(u, nil) }
	for i, stream := range streams {
		if err := ctx.Err(); err != nil {
			return err
		}
		progress(backup.Progress{Task: "Salvaging sessions", Done: int64(i), Total: int64(len(streams))})
		var salvaged store.Salvaged
		switch {
		case checkpoints.Owns(stream):
			salvaged.Loss, err = checkpoints.Salvage(ctx, stream, from.Harmed(stream), keep)
		case record.IsStream(stream):
			salvaged, err = salvageRecord(from, stream, keep)
		default:
			salvaged, err = store.Salvage(from, to, stream, env)
		}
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

// salvageRecord keeps the last version of a record that can be read.
func salvageRecord(from *persistence.Salvage, stream string, keep func(*persistence.Update) error) (store.Salvaged, error) {
	copied, err := record.CopyStream(from.Journal, stream)
	cut := errors.Is(err, persistence.ErrCorrupt)
	if err != nil && !cut {
		return store.Salvaged{}, err
	}
	if copied.Update == nil {
		return store.Salvaged{Loss: "it is lost"}, nil
	}
	salvaged := store.Salvaged{Mended: copied.Misfiled}
	if cut || (from.Harmed(stream) && !copied.Update.Erase) {
		salvaged.Loss = "its last changes may be lost"
	}
	return salvaged, keep(copied.Update)
}
