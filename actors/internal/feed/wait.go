package feed

import (
	"context"
	"errors"
	"math"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// WaitForTurn calls read, and waits for the end of the turn that is open in the state which
// read returns. It returns at once if none is. Once closing is closed, it fails with
// [op.ErrClosing].
//
// It listens before it reads, so it cannot miss an end that comes in between.
func (h *Hub) WaitForTurn(
	ctx context.Context, closing <-chan struct{}, id string, read func() (*lifecycle.State, error),
) error {
	// idleAt is the sequence number of the last event that left the session not busy. It tells
	// the end of this turn from that of an earlier one.
	var idleAt atomic.Uint64
	changed := await.NewFlag()
	// missed says that an event was not delivered, which may have been the end.
	var missed atomic.Bool
	onGap := func(string) {
		missed.Store(true)
		changed.Raise()
	}
	stop := h.Listen(id, Listener{Gap: onGap, Events: func(events []session.Event, busy bool) {
		if busy {
			return
		}
		last := events[len(events)-1]
		if _, deleted := last.Data.(session.Deleted); deleted {
			idleAt.Store(math.MaxUint64)
		} else {
			idleAt.Store(last.Seq)
		}
		changed.Raise()
	}})
	defer stop()

	state, err := read()
	if err != nil {
		return err
	}
	if !state.Phase().Busy() {
		return nil
	}
	for idleAt.Load() < state.Next {
		if err := waitForFlag(ctx, closing, changed); err != nil {
			return err
		}
		mustRead := missed.Swap(false)
		if !mustRead {
			continue
		}
		now, err := read()
		if errors.Is(err, session.ErrNotFound) {
			return nil // A deletion ends the turn too.
		}
		if err != nil || !now.Phase().Busy() {
			return err
		}
	}
	return nil
}
