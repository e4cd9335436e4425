package upkeep

import (
	"context"
	"errors"
	"io"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
)

// Replicas is the part of [port.Admin] that compares the copies of a cluster's log.
type Replicas interface {
	VerifyReplicas(ctx context.Context, begin func()) (faults []string, err error)
}

// Backups copies and checks a host's data while its sessions go on.
type Backups struct {
	Store *store.Store
	// Streams is the journal that Store is in.
	Streams store.Journal
	// Journal is the one in the data folder, whose files Verify checks.
	Journal     *persistence.Journal
	Snapshots   *snapshot.Store
	Checkpoints *checkpoint.Store
	// KeepSnapshots frees none until resume is called.
	KeepSnapshots func() (resume func())
	Replicas      Replicas
	Policy        *lifecycle.Policy
	Clock         clock.Clock
}

func (b Backups) newScan(progress func(backup.Progress)) *scan {
	return &scan{
		store:       b.Store,
		streams:     b.Streams,
		checkpoints: b.Checkpoints,
		ends:        map[string]persistence.Head{},
		progress:    progress,
		report:      backup.Report{Began: millis(b.Clock.Now())},
		erased:      map[string]bool{},
	}
}

// Backup writes a copy of all streams and snapshots. A damaged stream is left out, and named in
// the report that ends the copy.
func (b Backups) Backup(ctx context.Context, to io.Writer) error {
	resume := b.KeepSnapshots()
	defer resume()
	w := backup.NewWriter(to)
	s := b.newScan(w.Progress)
	if err := b.copyStreams(ctx, s, w); err != nil {
		return w.Fail(err)
	}
	// Packs only grow meanwhile, so by now they hold every snapshot that the copied sessions name.
	packs, err := b.Snapshots.Packs()
	if err != nil {
		return w.Fail(err)
	}
	if err := w.Packs(packs); err != nil {
		return w.Fail(err)
	}
	return w.End(s.report)
}

// copyStreams walks twice, to keep trees of sessions whole. The second walk adds the children
// that were started during the first, and removes those that were deleted with their parents.
func (b Backups) copyStreams(ctx context.Context, s *scan, w *backup.Writer) error {
	copied := map[string]bool{}
	visit := func(stream string) error {
		if copied[stream] {
			// It has been erased since its copy, and may have begun again by now.
			if err := w.Update(erasure(stream)); err != nil {
				return err
			}
		}
		copied[stream] = true
		return b.copyStream(s, w, stream)
	}
	if err := s.walk(ctx, visit); err != nil {
		return err
	}
	if err := s.walk(ctx, visit); err != nil {
		return err
	}
	// This comes after the sessions, so that it has the usage of each that was found deleted.
	err := b.copyStream(s, w, store.UsageStream)
	if err = s.absorbDamage(store.UsageStream, err); err != nil {
		return err
	}
	return s.copyCheckpoints(ctx, w.Update)
}

func (b Backups) copyStream(s *scan, w *backup.Writer, stream string) error {
	audit, err := s.audit(stream, w.Update)
	if errors.Is(err, persistence.ErrCorrupt) {
		// Erase the part that was copied, which a restore would take for the whole.
		if writeErr := w.Update(erasure(stream)); writeErr != nil {
			return writeErr
		}
	}
	if err != nil || audit == nil {
		return err
	}
	last, err := audit.Seal(lifecycle.Env{Policy: b.Policy, Now: millis(b.Clock.Now())})
	if err != nil {
		return err
	}
	if id := workspace.ManagedID(audit.State.Info.Directory); id != "" {
		// The copy of the files is to end where that of the transcript does.
		if s.ends[id], err = b.Checkpoints.End(id); err != nil && !errors.Is(err, persistence.ErrCorrupt) {
			return err
		}
	}
	return w.Update(last)
}

func erasure(stream string) *persistence.Update {
	return &persistence.Update{Commit: persistence.Commit{Stream: stream}, Erase: true}
}
