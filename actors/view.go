package actors

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

type viewOp struct{}

func (viewOp) perform(c *coordinator, r *request) {
	// Other nodes may already show an append that is in doubt here.
	if c.host.node != nil {
		if err := c.resolveDoubt(); err != nil {
			r.finish(nil, err)
			return
		}
	}
	if c.state.Seeding {
		r.finish(nil, c.notFound())
		return
	}
	v := op.View{State: c.state, Stuck: c.stuck(), NoWorkspace: c.homeless}
	if node := c.host.node; node != nil && !c.homeless {
		v.Node = node.Address()
	}
	if c.draft != nil {
		for _, p := range c.draft.parts() {
			v.Draft = append(v.Draft, session.Delta{PartRef: p.PartRef, Text: p.Text})
		}
	}
	r.finish(v, nil)
}

// Wait returns once a session is not busy: at once if it is not, and otherwise
// when it becomes idle, unknown or quarantined, or is deleted.
func (h *Host) Wait(ctx context.Context, id string) error {
	return h.waitAfter(ctx, h.life, id, func() (*lifecycle.State, error) {
		v, err := h.view(ctx, id)
		return v.State, err
	})
}

// waitAfter waits for the end of the turn that is open in the state that look
// returns, for as long as life lasts.
func (h *Host) waitAfter(ctx, life context.Context, id string, look func() (*lifecycle.State, error)) error {
	// The listener must not take the end of an earlier turn for this one's.
	var settled atomic.Uint64
	changed := await.NewFlag()
	defer h.hub.listen(id, func(events []session.Event, busy bool) {
		if !busy {
			last := events[len(events)-1]
			if _, deleted := last.Data.(session.Deleted); deleted {
				last.Seq = math.MaxUint64
			}
			settled.Store(last.Seq)
			changed.Raise()
		}
	})()
	state, err := look()
	for err == nil && state.Phase().Busy() && settled.Load() < state.Next {
		err = raised(ctx, life, changed)
	}
	return err
}
