package upkeep

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Verify checks the journal's files, a cluster's replicas, every stream, the lists of sessions
// and the content of checkpoints. Damage is in the report. An error means
// that the check could not be finished.
func (b Backups) Verify(ctx context.Context, progress func(backup.Progress)) (backup.Report, error) {
	s := b.newScan(progress)
	if err := s.checkFiles(b.Journal); err != nil {
		return s.report, err
	}
	if err := s.checkReplicas(ctx, b.Replicas); err != nil {
		return s.report, err
	}
	lists, err := s.checkStreams(ctx)
	if err != nil {
		return s.report, err
	}
	if err := s.checkLists(ctx, lists); err != nil {
		return s.report, err
	}
	_, err = s.audit(store.UsageStream, discard)
	if err = s.absorbDamage(store.UsageStream, err); err != nil {
		return s.report, err
	}
	err = s.copyCheckpoints(ctx, discard)
	return s.report, err
}

func (s *scan) checkFiles(journal *persistence.Journal) error {
	problems, err := journal.CheckFiles()
	if err != nil {
		return err
	}
	for _, problem := range problems {
		s.noteFault("", problem+", so the next start may fail. Take a backup before the host stops")
	}
	return nil
}

func (s *scan) checkReplicas(ctx context.Context, replicas Replicas) error {
	begin := func() { s.progress(backup.Progress{Task: "Comparing replicas", Total: 1}) }
	faults, err := replicas.VerifyReplicas(ctx, begin)
	s.report.Replicas = faults
	if errors.Is(err, port.ErrExternalLog) {
		s.report.ReplicasSkipped = true
		return nil
	}
	return err
}

// members has the sessions that should be in one list, each with where its journal ended.
type members map[string]uint64

// checkStreams audits every stream, and returns what each list should hold, by scope.
func (s *scan) checkStreams(ctx context.Context) (map[string]members, error) {
	lists := map[string]members{}
	err := s.walk(ctx, func(stream string) error {
		audit, err := s.audit(stream, discard)
		if audit == nil || len(audit.Faults) > 0 {
			return err
		}
		for _, scope := range audit.Scopes() {
			if lists[scope] == nil {
				lists[scope] = members{}
			}
			lists[scope][stream] = audit.State.Next
		}
		return nil
	})
	return lists, err
}

func (s *scan) checkLists(ctx context.Context, lists map[string]members) error {
	for i, scope := range slices.Sorted(maps.Keys(lists)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.progress(backup.Progress{Task: "Reading lists", Done: int64(i), Total: int64(len(lists))})
		err := s.checkList(scope, lists[scope])
		if err = s.absorbDamage("", err); err != nil {
			return err
		}
	}
	return nil
}

// checkList reports the sessions that a list lacks. One that has changed since its audit is
// passed over, since it may rightly have left the list.
func (s *scan) checkList(scope string, want members) error {
	listed, err := s.store.Listed(scope)
	if err != nil {
		return err
	}
	for id, next := range want {
		if listed[id] {
			continue
		}
		audit, err := s.store.Audit(id, discard)
		if err != nil {
			return err
		}
		if audit.State.Next == next {
			s.noteFault(id, "a list that should hold it does not")
		}
	}
	return nil
}

func discard(*persistence.Update) error { return nil }
