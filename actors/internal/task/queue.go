package task

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/record"
)

// maxDeleting bounds the tasks of a batch that are being deleted at once.
const maxDeleting = 64

// queue is the leader's copy of a batch's or a user's waiting tasks, in their order. Reading the list for
// each start would take time in the square of the batch's size.
type queue struct {
	// version is that of the batch's record when the copy was read.
	version uint64
	tasks   []*task
	// stale asks for another pass.
	stale await.Flag
}

// runBatches starts the tasks of all batches and lines as their limits allow, until ctx ends.
func (s *Service) runBatches(ctx context.Context) error {
	batchChanged, stopBatches := s.batches.Watch("")
	defer stopBatches()
	taskChanged, stopTasks := s.tasks.Watch("")
	defer stopTasks()
	userChanged, stopUsers := s.o.Users.Watch()
	defer stopUsers()
	queues, lines := map[string]*queue{}, map[string]*queue{}
	for failures := 0; ; {
		linesErr := s.advanceLines(ctx, lines, batchChanged)
		active, err := s.batches.List(record.Query{Scope: activeList})
		err = errors.Join(linesErr, err)
		slices.SortStableFunc(active, func(a, b record.Record[batch]) int { return cmp.Compare(a.Value.Created, b.Value.Created) })
		kept := make(map[string]*queue, len(active))
		for _, r := range active {
			q := queues[r.ID]
			if q == nil || q.version != r.Version {
				q = &queue{version: r.Version, stale: batchChanged}
			}
			kept[r.ID] = q
			err = errors.Join(err, s.advance(ctx, r.ID, &r.Value, q))
		}
		queues = kept

		stopTimer := func() bool { return false }
		if err != nil {
			failures++
			if failures == 1 {
				s.warn(ctx, "a batch cannot go on for now", "", err)
			}
			stopTimer = s.raiseAfter(retryDelay.Delay(failures), batchChanged)
		} else {
			failures = 0
		}
		select {
		case <-batchChanged:
		case <-taskChanged:
		case <-userChanged:
		case <-ctx.Done():
		}
		stopTimer()
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// advance does what is due for a batch now, and puts it to rest if nothing more will be.
func (s *Service) advance(ctx context.Context, id string, b *batch, q *queue) (err error) {
	var running int
	switch b.Halt {
	case deleting:
		return s.deleteSome(ctx, id, b)
	case cancelled:
		running, err = s.stopRunning(ctx, id, b.By)
	default:
		running, err = s.fill(ctx, id, b, q)
	}
	if err != nil || running > 0 {
		return err
	}
	_, err = s.batches.Update(ctx, id, func(latest *batch) error {
		latest.Active = false
		return changedIf(latest.Round == b.Round)
	})
	return err
}

// fill starts waiting tasks while the batch has room for them, and returns how many run.
// Those that only their user's limit holds back count too, so the batch is not put to rest.
func (s *Service) fill(ctx context.Context, id string, b *batch, q *queue) (running int, err error) {
	running, err = s.tasks.Count(listOf(id, runningList))
	if err != nil || running >= b.Parallel {
		return running, err
	}
	// The room may come from a cancel that b does not show yet. The next pass sees it.
	if latest, err := s.batches.Get(id); err != nil || latest.Value.Round != b.Round {
		return running, err
	}
	if _, whyNot, err := s.standing(id, b); err != nil || whyNot != "" {
		return running, err
	}
	room, err := s.spare(b.User)
	if err != nil {
		return running, err
	}
	if room == 0 {
		waiting, err := s.tasks.Count(listOf(id, waitingList))
		return running + waiting, err
	}
	started, err := s.startNext(ctx, q, listOf(id, waitingList), min(room, b.Parallel-running))
	return running + started, err
}

// stopRunning cancels a batch's running tasks, which it will go on with if it is sent again.
// It returns how many have yet to end.
func (s *Service) stopRunning(ctx context.Context, id, by string) (int, error) {
	running, err := s.inOrder(listOf(id, runningList))
	if err != nil {
		return 0, err
	}
	v := stoppedByBatch(session.FailureAborted, "The task's batch was cancelled. Send it again to go on.")
	v.by = by
	return len(running), inParallel(running, func(t *task) error {
		if !t.working() {
			return nil
		}
		_, err := s.tasks.Update(ctx, keyOf(t.TaskRef), func(t *task) error { return changedIf(t.conclude(v)) })
		return ignoreNotFound(err)
	})
}

// deleteSome has the next of a batch's tasks erased, or the batch itself once it has none.
func (s *Service) deleteSome(ctx context.Context, id string, b *batch) error {
	if _, err := s.stopRunning(ctx, id, b.By); err != nil {
		return err
	}
	some, err := s.tasks.List(record.Query{Scope: listOf(id, allList), Limit: maxDeleting})
	if err != nil {
		return err
	}
	if len(some) > 0 {
		return inParallel(some, func(r record.Record[task]) error { return s.drop(ctx, &r.Value, b.By) })
	}
	if err := s.o.Budgets.Ledgers.Erase(b.Ledger); err != nil {
		return err
	}
	return s.batches.Delete(ctx, id, nil)
}

// drop has a task erased.
func (s *Service) drop(ctx context.Context, t *task, by string) error {
	if t.Erased {
		return nil
	}
	_, err := s.tasks.Update(ctx, keyOf(t.TaskRef), func(t *task) error { return changedIf(t.drop(true, by)) })
	return ignoreNotFound(err)
}
