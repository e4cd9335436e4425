package actors

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/ops/backup"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// keeper reads the journal beside the sessions' actors, and wakes none of them.
type keeper struct{ host *Host }

// survey is one walk over all streams.
type survey struct {
	store  *store.Store
	report backup.Report
	// seen holds the streams that have been visited, and whether as tombstones.
	seen map[string]bool
}

func (k keeper) survey() *survey {
	return &survey{store: k.host.store, report: backup.Report{Began: k.host.now()}, seen: map[string]bool{}}
}

// walk visits the streams that are new or newly erased, and reports those in which
// visit finds damage.
func (s *survey) walk(ctx context.Context, progress func(backup.Progress), visit func(stream string) error) error {
	var streams []string
	err := s.store.Streams(func(stream string, erased bool) bool {
		if wasErased, seen := s.seen[stream]; !seen || erased && !wasErased {
			s.seen[stream], streams = erased, append(streams, stream)
		}
		return ctx.Err() == nil
	})
	if errors.Is(err, persistence.ErrCorrupt) { // The damage may hide them.
		for _, stream := range store.BudgetStreams(s.report.Began) {
			if _, seen := s.seen[stream]; !seen {
				s.seen[stream], streams = false, append(streams, stream)
			}
		}
	}
	if err := s.lose("", err); err != nil {
		return err
	}
	before := int64(len(s.seen) - len(streams))
	for i, stream := range streams {
		progress(backup.Progress{Task: "Reading sessions", Done: before + int64(i), Total: int64(len(s.seen))})
		if err := cmp.Or(ctx.Err(), s.lose(stream, visit(stream))); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// lose reports err if it is damage, and otherwise returns it.
func (s *survey) lose(stream string, err error) error {
	if !errors.Is(err, persistence.ErrCorrupt) {
		return err
	}
	if damage := (backup.Damage{Stream: stream, Problem: err.Error(), Lost: true}); stream != "" || !slices.Contains(s.report.Damaged, damage) {
		s.report.Damaged = append(s.report.Damaged, damage)
	}
	return nil
}

// audit returns nil for a stream that is no session.
func (s *survey) audit(stream string, keep func(*persistence.Update) error) (*store.Audit, error) {
	a, err := s.store.Audit(stream, keep)
	if err != nil || a.State.Next == 0 {
		return nil, err
	}
	s.report.Sessions++
	if a.State.UnderWay() {
		s.report.UnderWay++
	}
	for _, fault := range a.Faults {
		s.report.Damaged = append(s.report.Damaged, backup.Damage{Stream: stream, Problem: fault})
	}
	return a, nil
}

func (k keeper) Backup(ctx context.Context, to io.Writer) error {
	h, s, w := k.host, k.survey(), backup.NewWriter(to)
	saved := map[string]bool{}
	save := func(stream string) error {
		erasure := &persistence.Update{Commit: persistence.Commit{Stream: stream}, Erase: true}
		if saved[stream] { // It was erased since, but may have begun anew by now.
			if err := w.Update(erasure); err != nil {
				return err
			}
		}
		saved[stream] = true
		a, err := s.audit(stream, w.Update)
		if errors.Is(err, persistence.ErrCorrupt) { // What has been written of it is of no use.
			return cmp.Or(w.Update(erasure), err)
		}
		if a == nil {
			return err
		}
		last, err := a.Seal(lifecycle.Env{Policy: &h.policy, Now: h.now()})
		if err != nil {
			return err
		}
		return w.Update(last)
	}
	// The second walk keeps trees whole: it adds the children that the copies have
	// come to name, and takes away those that have gone with their parents.
	for range 2 {
		if err := s.walk(ctx, w.Progress, save); err != nil {
			return w.Fail(err)
		}
	}
	// Packs only grow, so by now they hold every snapshot that the copies name.
	packs, err := h.snapshots.Packs()
	if err == nil {
		err = w.Packs(packs)
	}
	if err != nil {
		return w.Fail(err)
	}
	return w.End(s.report)
}

func discard(*persistence.Update) error { return nil }

func (k keeper) Verify(ctx context.Context, progress func(backup.Progress)) (backup.Report, error) {
	s := k.survey()
	problems, err := k.host.journal.CheckFiles()
	if err != nil {
		return s.report, err
	}
	for _, problem := range problems {
		s.report.Damaged = append(s.report.Damaged, backup.Damage{Problem: problem + ", so the next start may fail. Take a backup before the host stops"})
	}
	s.report.Replicas, err = k.host.cluster.Admin.VerifyReplicas(ctx, func() {
		progress(backup.Progress{Task: "Comparing replicas", Total: 1})
	})
	if errors.Is(err, port.ErrExternalLog) {
		s.report.ReplicasSkipped = true
	} else if err != nil {
		return s.report, err
	}
	members := map[string]map[string]uint64{} // by scope, the sessions and their ends
	err = s.walk(ctx, progress, func(stream string) error {
		a, err := s.audit(stream, discard)
		if a == nil || len(a.Faults) > 0 {
			return err
		}
		for _, scope := range a.Scopes() {
			if members[scope] == nil {
				members[scope] = map[string]uint64{}
			}
			members[scope][stream] = a.State.Next
		}
		return nil
	})
	for i, scope := range slices.Sorted(maps.Keys(members)) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			progress(backup.Progress{Task: "Reading lists", Done: int64(i), Total: int64(len(members))})
			err = s.lose("", s.checkList(scope, members[scope]))
		}
	}
	return s.report, err
}

// checkList reports the sessions that a list lacks, unless they have changed meanwhile.
func (s *survey) checkList(scope string, members map[string]uint64) error {
	listed, err := s.store.Listed(scope)
	if err != nil {
		return err
	}
	for id, next := range members {
		if listed[id] {
			continue
		}
		a, err := s.store.Audit(id, discard)
		if err != nil {
			return err
		}
		if a.State.Next == next {
			s.report.Damaged = append(s.report.Damaged, backup.Damage{Stream: id, Problem: "a list that should hold it does not"})
		}
	}
	return nil
}
