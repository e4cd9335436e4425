package actors

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// childrenStopped is a stopping runner's report.
type childrenStopped struct {
	reach   reach
	receipt session.Receipt
	// lost names a child whose work nobody saw end.
	lost string
}

// joinChildren reports whether the children that the join wants have stopped. If
// not, it sees to it.
func (c *coordinator) joinChildren() bool {
	wanted := c.join.wanted
	children := c.state.Dependents(wanted == allChildren)
	if c.join.reached >= wanted || len(children) == 0 {
		return true
	}
	if s := c.scene(); s.host.afterlife.Err() == nil {
		c.spawn(&runner{kind: stopping, asked: true}, func(ctx context.Context) any {
			receipt, err := s.host.stopChildren(ctx, children, wanted == allChildren)
			if err != nil {
				return err
			}
			return childrenStopped{wanted, receipt, s.host.firstHeld(ctx, children)}
		})
	}
	return false
}

func (j *join) childrenStopped(report any) {
	if stopped, ok := report.(childrenStopped); ok {
		j.reached, j.Lost = stopped.reach, cmp.Or(j.Lost, stopped.lost)
		j.Processes += stopped.receipt.Processes
		j.Killed += stopped.receipt.Killed
	}
}

// stopChildren cancels sessions side by side, and returns once all have stopped,
// with the sum of their receipts. It fails only when ctx or the host's drain ends.
func (h *Host) stopChildren(ctx context.Context, children []string, all bool) (sum session.Receipt, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.afterlife, cancel)()
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, child := range children {
		wg.Go(func() {
			defer h.streaming().Watch(child, func(events []session.Event) {
				for _, e := range events {
					if cancelled, ok := e.Data.(session.Cancelled); ok {
						mu.Lock()
						sum.Processes, sum.Killed = sum.Processes+cancelled.Receipt.Processes, sum.Killed+cancelled.Receipt.Killed
						mu.Unlock()
					}
				}
			})()
			for !h.stopChild(ctx, child, all) && h.sleep(ctx, appendRetryDelay) {
			}
		})
	}
	wg.Wait()
	mu.Lock()
	defer mu.Unlock()
	return sum, ctx.Err()
}

// firstHeld says which of some sessions is unknown or quarantined, or returns "".
func (h *Host) firstHeld(ctx context.Context, ids []string) string {
	for _, id := range ids {
		v, err := h.view(ctx, id)
		for errors.Is(err, session.ErrUnavailable) && h.node != nil && h.sleep(h.afterlife, appendRetryDelay) && ctx.Err() == nil {
			v, err = h.view(ctx, id)
		}
		if err == nil && v.State.Hold != nil {
			return heldChild(id, v.State.Hold)
		}
	}
	return ""
}

// stopChild reports whether a session is seen to be busy no more.
func (h *Host) stopChild(ctx context.Context, id string, all bool) bool {
	err := h.waitAfter(ctx, h.afterlife, id, func() (*lifecycle.State, error) {
		done, err := op.Ask(ctx, h.sessions, id, op.Interrupt{All: all})
		return done.State, err
	})
	return err == nil || errors.Is(err, session.ErrNotFound)
}

// stopDescendants ends the background work that a session's subagents have left
// running after they gave their results.
func (h *Host) stopDescendants(ctx context.Context, id string) error {
	notes, err := h.store.Notes()
	for parents := []string{id}; err == nil && len(parents) > 0; parents = parents[1:] {
		var working []string
		err = h.store.List(persistence.ListQuery{Scope: store.ChildrenOf(parents[0])}, func(child session.Info) bool {
			parents = append(parents, child.ID)
			if note, listed := notes[child.ID]; listed && !note.State.Busy() {
				working = append(working, child.ID)
			}
			return true
		})
		for _, child := range working {
			if _, failed := op.Ask(ctx, h.sessions, child, op.Interrupt{All: true}); !errors.Is(failed, session.ErrNotFound) {
				err = cmp.Or(err, failed)
			}
		}
	}
	return err
}
