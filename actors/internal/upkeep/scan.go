package upkeep

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/persistence"
)

// scan reads every stream of the journal, and keeps a report of what it finds. Damage goes
// into the report and does not stop it.
type scan struct {
	store       *store.Store
	streams     store.Journal
	checkpoints *checkpoint.Store
	progress    func(backup.Progress)
	report      backup.Report
	// erased has each stream that has been listed, and says whether it was a tombstone then.
	erased map[string]bool
	// ends has where a workspace's chain ended when the last of its sessions was read.
	ends map[string]persistence.Head
}

// walk visits the streams that are new, or newly erased, since the last walk. It leaves out
// those of checkpoints, and the usage of deleted sessions.
func (s *scan) walk(ctx context.Context, visit func(stream string) error) error {
	streams, err := s.changedStreams(ctx)
	if err != nil {
		return err
	}
	total := len(s.erased)
	done := total - len(streams)
	for i, stream := range streams {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.progress(backup.Progress{Task: "Reading sessions", Done: int64(done + i), Total: int64(total)})
		err := visit(stream)
		if err = s.absorbDamage(stream, err); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *scan) changedStreams(ctx context.Context) ([]string, error) {
	var streams []string
	add := func(stream string, erased bool) {
		wasErased, listed := s.erased[stream]
		newlyErased := erased && !wasErased
		if !listed || newlyErased {
			s.erased[stream] = erased
			streams = append(streams, stream)
		}
	}
	err := s.store.Streams(func(stream string, erased bool) bool {
		if !s.checkpoints.Owns(stream) && !store.IsUsageStream(stream) {
			add(stream, erased)
		}
		return ctx.Err() == nil
	})
	if errors.Is(err, persistence.ErrCorrupt) {
		add(store.BudgetStream, false) // The damage may hide it, but its name is known.
	}
	return streams, s.absorbDamage("", err)
}

// copyCheckpoints verifies every chain and base, and gives them to keep.
// It follows the walks, so that it finds all that the sessions and the records name.
func (s *scan) copyCheckpoints(ctx context.Context, keep func(*persistence.Update) error) error {
	var streams []string
	err := s.store.Streams(func(stream string, erased bool) bool {
		if !erased && s.checkpoints.Owns(stream) && !checkpoint.IsPart(stream) {
			streams = append(streams, stream)
		}
		return ctx.Err() == nil
	})
	if err = s.absorbDamage("", err); err != nil {
		return err
	}
	for i, stream := range streams {
		copied, err := s.checkpoints.Copy(ctx, stream, s.ends[stream], func(u *persistence.Update) error {
			s.progress(backup.Progress{Task: "Reading checkpoints", Done: int64(i), Total: int64(len(streams))})
			return keep(u)
		})
		if err != nil {
			return err
		}
		if copied.Chain {
			s.report.Workspaces++
		}
		if copied.Loss != "" {
			s.report.Damaged = append(s.report.Damaged, backup.Damage{Stream: stream, Problem: copied.Loss, Lost: true})
		}
	}
	return ctx.Err()
}

// absorbDamage adds err to the report and returns nil if err is damage. It returns any other
// error as it is. The stream is "" for damage that belongs to none.
func (s *scan) absorbDamage(stream string, err error) error {
	if !errors.Is(err, persistence.ErrCorrupt) {
		return err
	}
	damage := backup.Damage{Stream: stream, Problem: err.Error(), Lost: true}
	if stream == "" && slices.Contains(s.report.Damaged, damage) {
		return nil // Every walk and every list can run into it.
	}
	s.report.Damaged = append(s.report.Damaged, damage)
	return nil
}

// noteFault reports damage by which no data is lost.
func (s *scan) noteFault(stream, problem string) {
	s.report.Damaged = append(s.report.Damaged, backup.Damage{Stream: stream, Problem: problem})
}

// audit checks a stream, and gives its content to keep. It returns nil for one that is no session.
func (s *scan) audit(stream string, keep func(*persistence.Update) error) (*store.Audit, error) {
	if record.IsStream(stream) {
		return nil, s.auditRecord(stream, keep)
	}
	audit, err := s.store.Audit(stream, keep)
	if err != nil || audit.State.Next == 0 {
		return nil, err
	}
	s.report.Sessions++
	if audit.State.UnderWay() {
		s.report.UnderWay++
	}
	for _, fault := range audit.Faults {
		s.noteFault(stream, fault)
	}
	return audit, nil
}

func (s *scan) auditRecord(stream string, keep func(*persistence.Update) error) error {
	copied, err := record.CopyStream(s.streams, stream)
	if err != nil || copied.Update == nil {
		return err
	}
	if copied.Misfiled {
		s.noteFault(stream, "its entry in the lists does not match it")
	}
	return keep(copied.Update)
}
