package upkeep

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/persistence"
)

// scan reads every stream of the journal, and keeps a report of what it finds. Damage goes
// into the report and does not stop it.
type scan struct {
	store    *store.Store
	progress func(backup.Progress)
	report   backup.Report
	// erased has each stream that has been listed, and says whether it was a tombstone then.
	erased map[string]bool
}

// walk visits the streams that are new, or newly erased, since the last walk.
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
		add(stream, erased)
		return ctx.Err() == nil
	})
	if errors.Is(err, persistence.ErrCorrupt) {
		// The damage may hide the budgets' streams, but their names are known.
		for _, stream := range store.BudgetStreams(s.report.Began) {
			add(stream, false)
		}
	}
	return streams, s.absorbDamage("", err)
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
