package actors

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// view is a session at one moment. A coordinator replaces its state and never
// changes it, so readers do their work outside the actor.
type view struct {
	state *lifecycle.State
	// draft is the text so far of the open step's parts.
	draft []lifecycle.Part
	stuck bool
}

type viewOp struct{}

func (viewOp) perform(c *coordinator, r *request) {
	v := view{state: c.state, stuck: c.stuck()}
	if c.draft != nil {
		v.draft = c.draft.parts()
	}
	r.finish(v, nil)
}

func (h *Host) view(ctx context.Context, id string) (view, error) {
	return ask[view](ctx, h, id, viewOp{})
}

// Info returns a session's description.
func (h *Host) Info(ctx context.Context, id string) (session.Info, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	return v.state.Info, nil
}

// Status returns where a session stands, why, and what a person can do next.
func (h *Host) Status(ctx context.Context, id string) (session.Status, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Status{}, err
	}
	return v.state.Status(v.stuck), nil
}

// Wait returns once a session is not busy: at once if it is not, and otherwise
// when it becomes idle, unknown or quarantined, or is deleted.
func (h *Host) Wait(ctx context.Context, id string) error {
	// The listener must not take the end of an earlier turn for this one's.
	var settled atomic.Uint64
	changed := newSignal()
	defer h.hub.listen(id, func(events []session.Event, busy bool) {
		if !busy {
			settled.Store(events[len(events)-1].Seq)
			changed.raise()
		}
	})()
	v, err := h.view(ctx, id)
	for err == nil && v.state.Phase().Busy() && settled.Load() < v.state.Next {
		err = h.await(ctx, changed)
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
