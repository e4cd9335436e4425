package actors

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/workspace"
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

func (h *Host) view(ctx context.Context, id string) (op.View, error) {
	return op.Ask(ctx, h.sessions, id, op.Read{})
}

// Info returns a session's description.
func (h *Host) Info(ctx context.Context, id string) (session.Info, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	return v.State.Info, nil
}

// Status returns where a session stands, why, and what a person can do next.
func (h *Host) Status(ctx context.Context, id string) (session.Status, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Status{}, err
	}
	requests, err := h.requestsUnder(ctx, v.State)
	status := v.State.Status(v.Stuck, requests)
	err = cmp.Or(err, h.notePause(ctx, v.State, &status))
	switch status.Node = v.Node; {
	case !status.State.Busy() || len(requests) > 0 || status.Paused != nil:
	case workspace.Hung(v.State.Info.Directory):
		status.Reason = "The directory " + v.State.Info.Directory + " does not answer. " + status.Reason
		status.Next = "Check its mount. The work goes on by itself once that answers."
	case v.NoWorkspace:
		status.State, status.Reason = session.Waiting, "No node that takes sessions has the directory "+v.State.Info.Directory+"."
		status.Next = "Mount it on a node, or start a node that has it. The turn then goes on by itself."
	case h.passive:
		status.Reason = "No host is running. When the last one stopped: " + status.Reason
		status.Next = "Start one with `troupe serve`, which recovers the session."
	}
	return status, err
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

// Active returns the ids of the busy sessions, sorted.
func (h *Host) Active(context.Context) ([]string, error) {
	notes, err := h.store.Notes()
	if err != nil {
		return nil, err
	}
	var ids []string
	for id, note := range notes {
		if note.State.Busy() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}
