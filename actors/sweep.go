package actors

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
)

const (
	sweepInterval = 15 * time.Second
	// A sweep wakes sweepBurst sessions and then pauses, so that a start after a
	// crash is no stampede on the provider. A request wakes its session at once.
	sweepBurst = 64
	sweepPause = 200 * time.Millisecond
)

// sweepUntilClosed wakes the sessions in the recovery index: at the start, when
// a cluster's nodes change, and now and then in case a wake was lost. It never
// reads any other session, which is left to retention.
func (h *Host) sweepUntilClosed() {
	for swept := 0; !h.closed() && h.sweep(&swept); {
		stop := h.clock.AfterFunc(sweepInterval, h.resweep.Raise)
		_ = raised(h.life, h.life, h.resweep) // The loop looks at the host itself.
		stop()
	}
}

// sweep counts itself in swept if it can read the index.
func (h *Host) sweep(swept *int) bool {
	mayGoOn := h.budgets.BeginSweep(*swept)
	notes, err := h.store.Due()
	if err != nil {
		h.log.Error("cannot read the recovery index", zap.Error(err))
	} else {
		*swept++
	}
	index := h.withChildren(notes)
	woken := 0
	for id, note := range notes {
		nextSweep := h.now() + session.Millis(sweepInterval.Milliseconds())
		if note.Rests(nextSweep, index) && !mayGoOn(note.Paused) {
			continue
		}
		h.sessions.Wake(id, op.Wake{Anywhere: note.State == session.Cancelling || !note.State.Busy()})
		if woken++; woken%sweepBurst == 0 && !h.sleep(h.life, sweepPause) {
			return false
		}
	}
	return true
}

// withChildren returns notes that cover the children of the sessions in due. In a
// cluster those may be another node's to look after.
func (h *Host) withChildren(due map[string]lifecycle.Note) map[string]lifecycle.Note {
	if !h.cluster.Ownership.Transferable() {
		return due
	}
	for _, note := range due {
		if len(note.Children) > 0 {
			all, _ := h.store.Notes() // A parent whose child is missing is woken.
			return all
		}
	}
	return due
}

// sleep reports false if ctx ended first.
func (h *Host) sleep(ctx context.Context, d time.Duration) bool {
	return clock.Sleep(ctx, h.clock, d) == nil
}
