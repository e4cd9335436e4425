package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

const (
	defaultParallel = 4
	// maxBatchTotal bounds the tasks that a batch gathers over all its submissions.
	maxBatchTotal = 5 * session.MaxBatchTasks
	// maxRefusals bounds the tasks that the error of a refused batch names.
	maxRefusals = 20
)

// StartBatch makes a batch, or brings the one that has its id up to date, and lets it run.
// A batch that is refused has changed nothing.
func (s *Service) StartBatch(ctx context.Context, n session.NewBatch) (session.Batch, error) {
	if err := s.o.Ready(); err != nil {
		return session.Batch{}, err
	}
	n.ID = cmp.Or(n.ID, ids.New("bat_"))
	drafts, err := s.checkBatch(ctx, n)
	if err != nil {
		return session.Batch{}, err
	}
	key := qualified(identity.From(ctx).Owner(), n.ID)
	if err := checkShare(ctx, s.batches, key, "batches", maxMemberBatches); err != nil {
		return session.Batch{}, err
	}
	if err := s.awaitDeletion(ctx, key); err != nil {
		return session.Batch{}, err
	}
	plan, err := s.plan(key, n, drafts)
	if err != nil {
		return session.Batch{}, err
	}
	if err := s.assignPlaces(ctx, key, plan.added); err != nil {
		return session.Batch{}, err
	}
	if err := s.carryOut(ctx, plan, n.RetryFailed); err != nil {
		return session.Batch{}, err
	}
	// Only now may the tasks start, so they do in their order, and under the new limits.
	r, err := s.batches.Update(ctx, key, func(b *batch) error {
		if b.Halt == deleting {
			return errDeleting
		}
		b.Parallel = cmp.Or(n.Parallel, b.Parallel)
		if n.Budget != nil {
			b.Budget = *n.Budget
		}
		b.activate("")
		return nil
	})
	if errors.Is(err, errDeleting) || errors.Is(err, session.ErrNotFound) {
		// The deletion may have been through the batch's tasks before these were added.
		dropErr := inParallel(plan.added, func(d *draft) error { return s.drop(context.WithoutCancel(ctx), &d.task, "") })
		err = errors.Join(errDeleting, dropErr)
	}
	if err != nil {
		return session.Batch{}, err
	}
	return s.progress(ctx, key, &r.Value)
}

var errDeleting = fmt.Errorf("%w: the batch is being deleted", session.ErrConflict)

// revision is what becomes of a batch's task when it is sent again.
type revision int

const (
	keep revision = iota
	// amend gives the task its new limits, and queues it again if that is asked for.
	amend
	// replace begins it anew, with another session.
	replace
	// conflict refuses the batch, since the task has begun other work under this id.
	conflict
)

// revisionFor decides about a task that is sent again as next. retry asks for another try if it has failed.
func (t *task) revisionFor(next spec, retry bool) revision {
	differs := func(fields []string) bool { return t.Spec.differences(next, fields) != nil }
	retry = retry && t.unsuccessful()
	switch {
	case t.State == session.TaskQueued && differs(slices.Concat(workFields, settingFields, limitFields)):
		return replace
	case retry && (t.Dropped || differs(workFields) || differs(settingFields)):
		return replace
	case differs(workFields):
		return conflict
	case retry || (t.waiting() && differs(limitFields)):
		return amend
	}
	return keep
}

// conflictWith refuses the draft at an index of its batch, which asks for other work than the task has begun.
func (t *task) conflictWith(d *draft, index int) error {
	advice := "Give it another id"
	if t.unsuccessful() {
		advice = "To begin it anew, send the batch with --retry"
	}
	return fmt.Errorf("%w: task %d (%s) has already started, and %s. %s",
		session.ErrConflict, index+1, d.ID, strings.Join(t.Spec.differences(d.Spec, workFields), ", and "), advice)
}

// takeLimits gives the task the budget and the timeout of next.
func (t *task) takeLimits(next spec) {
	t.BudgetDue = t.BudgetDue || t.Spec.Budget != next.Budget
	t.Spec.Budget = next.Budget
	t.Spec.TimeoutMs = next.TimeoutMs
	for _, name := range limitFields {
		t.Spec.Given[name] = next.Given[name]
	}
}

// batchPlan is what a submission changes.
type batchPlan struct {
	added, revised []*draft
	dropped        []*task
}

// plan compares a batch's tasks with those that it has.
func (s *Service) plan(key string, n session.NewBatch, drafts []*draft) (batchPlan, error) {
	var plan batchPlan
	existing, err := s.inOrder(listOf(key, allList))
	if err != nil {
		return plan, err
	}
	others := make(map[string]*task, len(existing))
	for _, t := range existing {
		if !t.Erased {
			others[t.ID] = t
		}
	}
	var conflicts []error
	for i, d := range drafts {
		t := others[d.ID]
		delete(others, d.ID)
		if t == nil {
			plan.added = append(plan.added, d)
			continue
		}
		switch t.revisionFor(d.Spec, n.RetryFailed) {
		case keep:
		case conflict:
			conflicts = append(conflicts, t.conflictWith(d, i))
		default:
			plan.revised = append(plan.revised, d)
		}
	}
	if conflicts != nil {
		return plan, errors.Join(conflicts[:min(len(conflicts), maxRefusals)]...)
	}
	if n.DropOthers {
		plan.dropped = slices.Collect(maps.Values(others))
	}
	if total := len(existing) + len(plan.added); total > maxBatchTotal {
		return plan, invalid("the batch would have %d tasks, and the limit is %d", total, maxBatchTotal)
	}
	return plan, nil
}

// assignPlaces makes the batch if it is new, and puts the drafts at its end.
func (s *Service) assignPlaces(ctx context.Context, id string, added []*draft) error {
	caller := identity.From(ctx)
	fresh := batch{
		User:     caller.Owner(),
		Created:  s.now(),
		Caller:   caller.Stored(),
		Parallel: defaultParallel,
		Ledger:   ids.New(""),
		Halt:     incomplete,
	}
	if fresh.User != "" {
		fresh.ID = unqualified(id)
	}
	if _, _, err := s.batches.Create(ctx, id, fresh); err != nil {
		return err
	}
	r, err := s.batches.Update(ctx, id, func(b *batch) error {
		if b.Halt == deleting {
			return errDeleting
		}
		b.Places += len(added)
		return changedIf(len(added) > 0)
	})
	for i, d := range added {
		d.Place = r.Value.Places - len(added) + i
	}
	return err
}

func (s *Service) carryOut(ctx context.Context, plan batchPlan, retry bool) error {
	if err := inParallel(plan.dropped, func(t *task) error { return s.withdraw(ctx, t) }); err != nil {
		return err
	}
	if err := inParallel(plan.revised, func(d *draft) error { return s.revise(ctx, d, retry) }); err != nil {
		return err
	}
	return inParallel(plan.added, func(d *draft) error {
		_, err := s.create(ctx, d)
		return err
	})
}

// withdraw takes a task out of its batch's queue. One that has started stays, with its work.
func (s *Service) withdraw(ctx context.Context, t *task) error {
	_, err := s.tasks.Update(ctx, keyOf(t.TaskRef), func(t *task) error {
		if t.State == session.TaskQueued {
			return changedIf(t.drop(true, ""))
		}
		wasRequeued := t.Requeued
		t.Requeued = false
		return changedIf(wasRequeued)
	})
	return ignoreNotFound(err)
}

// revise amends or replaces a task. One that is replaced leaves its session and its workspace
// behind, with whatever work they hold.
func (s *Service) revise(ctx context.Context, d *draft, retry bool) error {
	key := keyOf(d.TaskRef)
	// Its driver must be done with it: with announcing its end, and with freeing it.
	old, err := s.await(ctx, key, func(t *task) bool { return t.underWay() || !t.active() || s.o.Passive })
	if err != nil {
		return ignoreNotFound(err)
	}
	if err := s.renew(ctx, old, d.Spec); err != nil {
		return err
	}
	if err := s.putContent(ctx, d); err != nil {
		return err
	}
	r, err := s.tasks.Update(ctx, key, func(t *task) error {
		switch revision := t.revisionFor(d.Spec, retry); {
		case t.active() || revision == keep || revision == conflict:
			return record.ErrUnchanged
		case revision == amend:
			t.takeLimits(d.Spec)
			t.Requeued = true
		default:
			d.Place = t.Place
			*t = d.task
		}
		return nil
	})
	if err != nil {
		return ignoreNotFound(err)
	}
	if err := s.freeContent(ctx, &d.task, &r.Value); err != nil {
		return err
	}
	return s.freeContent(ctx, old, &r.Value)
}
