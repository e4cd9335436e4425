package actors

import (
	"context"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Repair rebuilds a damaged journal from what can be read of it. It needs no config,
// and runs nothing. It is for Troupe's own command, which alone can name its key.
func Repair(ctx context.Context, _ port.Key, dataDir string, progress func(backup.Progress)) (r backup.Repaired, err error) {
	r.Kept, err = persistence.Repair(ctx, dataDir, func(from *persistence.Salvage, to *persistence.Journal) (bool, error) {
		r.Problems, r.LostWrites = from.Problems, from.LostWrites
		if err := salvageStreams(ctx, from, to, &r, progress); err != nil {
			return false, err
		}
		return len(r.Problems)+len(r.Losses)+len(r.Mended) > 0, nil
	})
	if r.Kept == "" {
		r.Unknown = nil // The copy in which they were stopped is not used.
	}
	return r, err
}

func salvageStreams(ctx context.Context, from *persistence.Salvage, to *persistence.Journal, r *backup.Repaired, progress func(backup.Progress)) error {
	streams, err := from.Streams()
	if err != nil {
		return err
	}
	env := lifecycle.Env{Policy: &lifecycle.Policy{}, Now: session.Millis(time.Now().UnixMilli())}
	streams = append(streams, store.BudgetStreams(env.Now)...)
	slices.Sort(streams)
	streams = slices.Compact(streams)
	for i, stream := range streams {
		if err := ctx.Err(); err != nil {
			return err
		}
		progress(backup.Progress{Task: "Salvaging sessions", Done: int64(i), Total: int64(len(streams))})
		s, err := store.Salvage(from, to, stream, env)
		if err != nil {
			return err
		}
		r.LastEvent = max(r.LastEvent, s.Last)
		if s.Session {
			r.Sessions++
		}
		if s.Frozen {
			r.Unknown = append(r.Unknown, stream)
		}
		if s.Mended {
			r.Mended = append(r.Mended, stream)
		}
		if s.Loss != "" {
			r.Losses = append(r.Losses, backup.Loss{Stream: stream, Problem: s.Loss})
		}
	}
	return nil
}
