package upkeep

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
)

// inheritedTimeout bounds each step of [Inherited], since a close waits for it.
const inheritedTimeout = 5 * time.Second

// Inherited looks after an earlier host's commands, if this one stops before the sweep has
// reached their sessions.
type Inherited struct {
	Store    *store.Store
	Sessions op.Sessions
	Keeper   interface {
		Unclaimed(context.Context) (markers []string)
		ReapUnclaimed(context.Context) error
	}
}

// Reattach wakes those sessions, so that a drain waits for their commands. A session that it
// cannot reach in time is left to the next host. It reports whether there were any commands.
func (i Inherited) Reattach(ctx context.Context) (found bool) {
	ctx, cancel := context.WithTimeout(ctx, inheritedTimeout)
	defer cancel()
	if len(i.Keeper.Unclaimed(ctx)) == 0 {
		return false
	}
	due, _ := i.Store.Due()
	var wakes errgroup.Group
	wakes.SetLimit(sweepBurst)
	for id, note := range due {
		if note.Dormant || len(note.Children) > 0 || ctx.Err() != nil {
			continue
		}
		wakes.Go(func() error {
			_, err := op.Ask(ctx, i.Sessions, id, op.Wake{})
			return err
		})
	}
	_ = wakes.Wait()
	return true
}

// End ends the commands that are still unclaimed. It comes before other nodes may claim
// their sessions.
func (i Inherited) End() error {
	ctx, cancel := context.WithTimeout(context.Background(), inheritedTimeout)
	defer cancel()
	return i.Keeper.ReapUnclaimed(ctx)
}
