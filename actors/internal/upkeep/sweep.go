package upkeep

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
)

// SweepInterval is the longest time between two sweeps.
const SweepInterval = 15 * time.Second

// A sweep pauses for sweepPause after every sweepBurst wakes, so that a start after a crash
// does not flood the provider. A request still wakes its session at once.
const (
	sweepBurst = 64
	sweepPause = 200 * time.Millisecond
)

// Ownership is the part of [port.Ownership] that upkeep needs.
type Ownership interface {
	Transferable() bool
}

// Sweeper wakes the sessions in the recovery index: at the start, on demand, and every
// [SweepInterval] in case a wake was lost. It reads no other session.
type Sweeper struct {
	Store     *store.Store
	Sessions  op.Sessions
	Ownership Ownership
	Clock     clock.Clock
	Log       *zap.Logger
	// Trigger is raised to have a sweep now, such as when a cluster's nodes change.
	Trigger await.Flag
	// Requeue gets each sweep's part of the recovery index, before any session is woken.
	Requeue func(due map[string]lifecycle.Note)
	// MayResume is called at the start of each sweep, with the number of earlier ones. Its result
	// says whether a budget may have stopped holding a session back. The pause may be nil.
	MayResume func(sweeps int) func(*session.Paused) bool
}

// Run sweeps until ctx ends.
func (s Sweeper) Run(ctx context.Context) {
	sweeps := 0
	for ctx.Err() == nil {
		mayResume := s.MayResume(sweeps)
		due, err := s.Store.Due()
		if err != nil {
			s.Log.Error("cannot read the recovery index", zap.Error(err))
		} else {
			sweeps++
		}
		s.Requeue(due)
		s.wake(ctx, due, mayResume)
		s.waitForTrigger(ctx)
	}
}

func (s Sweeper) waitForTrigger(ctx context.Context) {
	stop := s.Clock.AfterFunc(SweepInterval, s.Trigger.Raise)
	defer stop()
	select {
	case <-s.Trigger:
	case <-ctx.Done():
	}
}

// wake wakes those of the due sessions that cannot wait for the next sweep.
func (s Sweeper) wake(ctx context.Context, due map[string]lifecycle.Note, mayResume func(*session.Paused) bool) {
	index := s.withChildren(due)
	woken := 0
	for id, note := range due {
		nextSweep := millis(s.Clock.Now().Add(SweepInterval))
		if note.Rests(nextSweep, index) && !mayResume(note.Paused) {
			continue
		}
		needsWorkspace := note.State.Busy() && note.State != session.Cancelling
		s.Sessions.Wake(id, op.Wake{Anywhere: !needsWorkspace})

		woken++
		if woken%sweepBurst != 0 {
			continue
		}
		if err := clock.Sleep(ctx, s.Clock, sweepPause); err != nil {
			return
		}
	}
}

// withChildren returns an index that also has the children of the sessions in due. In a
// cluster, a child may be in another node's part of the recovery index.
func (s Sweeper) withChildren(due map[string]lifecycle.Note) map[string]lifecycle.Note {
	if !s.Ownership.Transferable() {
		return due
	}
	for _, note := range due {
		if len(note.Children) > 0 {
			all, _ := s.Store.Notes() // After an error, a parent whose child is missing is just woken.
			return all
		}
	}
	return due
}

func millis(t time.Time) session.Millis { return session.Millis(t.UnixMilli()) }
