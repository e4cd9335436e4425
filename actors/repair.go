package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/internal/ops/backup"
)

// RepairProgress says how far [Repair] has come: Done of Total, in its current Task.
type RepairProgress = backup.Progress

// RepairReport says what [Repair] has found, and what is lost.
type RepairReport = backup.Repaired

// Repair is what `troupe repair` does. It rebuilds a damaged journal from what can be read of
// it, and keeps the original in the data folder. A sound journal stays as it is. No host may
// have the folder open. Progress may be nil.
func Repair(ctx context.Context, dataDir string, progress func(RepairProgress)) (RepairReport, error) {
	if progress == nil {
		progress = func(RepairProgress) {}
	}
	return upkeep.Repair(ctx, dataDir, progress)
}
