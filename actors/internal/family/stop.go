package family

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
)

// Joined is the result of [Family.JoinChildren].
type Joined struct {
	// Receipt is the sum of the children's receipts.
	Receipt session.Receipt
	// InDoubt describes the first child that is unknown or quarantined. It is empty if
	// all were seen to stop.
	InDoubt string
}

// JoinChildren is [Family.StopChildren], and also tells whether any child's work is in doubt.
func (f *Family) JoinChildren(ctx context.Context, children []string, all bool) (Joined, error) {
	receipt, err := f.StopChildren(ctx, children, all)
	if err != nil {
		return Joined{}, err
	}
	return Joined{Receipt: receipt, InDoubt: f.firstInDoubt(ctx, children)}, nil
}

// StopChildren interrupts sessions side by side, and returns the sum of their receipts once
// all have stopped. With all, it ends their background work too. It fails only if ctx or
// the host's drain ends first.
func (f *Family) StopChildren(ctx context.Context, children []string, all bool) (session.Receipt, error) {
	ctx, cancel := withCancelOn(ctx, f.Drained)
	defer cancel()

	var processes, killed atomic.Int64
	count := func(events []session.Event, _ bool) {
		for _, e := range events {
			if cancelled, ok := e.Data.(session.Cancelled); ok {
				processes.Add(int64(cancelled.Receipt.Processes))
				killed.Add(int64(cancelled.Receipt.Killed))
			}
		}
	}
	var wg sync.WaitGroup
	for _, child := range children {
		wg.Go(func() {
			stopWatching := f.Hub.Listen(child, feed.Listener{Events: count})
			defer stopWatching()
			f.stopChild(ctx, child, all)
		})
	}
	wg.Wait()
	return session.Receipt{Processes: int(processes.Load()), Killed: int(killed.Load())}, ctx.Err()
}

// stopChild interrupts a session until it is seen to have stopped or to be gone, or ctx ends.
func (f *Family) stopChild(ctx context.Context, id string, all bool) {
	interrupt := func() (*lifecycle.State, error) {
		reply, err := op.Ask(ctx, f.Sessions, id, op.Interrupt{All: all})
		return reply.State, err
	}
	for {
		err := f.Hub.WaitForTurn(ctx, f.Drained.Done(), id, interrupt)
		if err == nil || errors.Is(err, session.ErrNotFound) {
			return
		}
		if err := clock.Sleep(ctx, f.Clock, retryDelay); err != nil {
			return
		}
	}
}

// firstInDoubt describes the first of the children that is unknown or quarantined, or returns "".
func (f *Family) firstInDoubt(ctx context.Context, children []string) string {
	for _, id := range children {
		view, err := f.readAcrossFailover(ctx, id)
		if err == nil && view.State.Hold != nil {
			return describeHold(id, view.State.Hold)
		}
	}
	return ""
}

// readAcrossFailover reads a session. If its owner is unavailable and another node can take
// it over, it waits for that.
func (f *Family) readAcrossFailover(ctx context.Context, id string) (op.View, error) {
	for {
		view, err := f.Reader.View(ctx, id)
		if !errors.Is(err, session.ErrUnavailable) || !f.Ownership.Transferable() {
			return view, err
		}
		if err := clock.Sleep(f.Drained, f.Clock, retryDelay); err != nil {
			return op.View{}, err
		}
	}
}

// StopDescendants ends the background work that a session's subagents have left running
// after they gave their results.
func (f *Family) StopDescendants(ctx context.Context, id string) error {
	notes, err := f.Store.Notes()
	if err != nil {
		return err
	}
	for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
		children, err := f.children(queue[0])
		if err != nil {
			return err
		}
		if err := f.stopBackgroundWork(ctx, children, notes); err != nil {
			return err
		}
		queue = append(queue, children...)
	}
	return nil
}

// stopBackgroundWork interrupts each session that is in the recovery index although it is
// not busy. It tries them all, and returns the first error.
func (f *Family) stopBackgroundWork(ctx context.Context, ids []string, notes map[string]lifecycle.Note) error {
	var first error
	for _, id := range ids {
		note, listed := notes[id]
		if !listed || note.State.Busy() {
			continue
		}
		_, err := op.Ask(ctx, f.Sessions, id, op.Interrupt{All: true})
		if first == nil && !errors.Is(err, session.ErrNotFound) {
			first = err
		}
	}
	return first
}
