package read

import (
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
)

// Inbox returns a session's undelivered inputs, in the order of their admission.
func (r *Reader) Inbox(ctx context.Context, id string) ([]session.Item, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return nil, err
	}
	items := make([]session.Item, len(v.State.Inbox))
	for i, pending := range v.State.Inbox {
		items[i], err = r.item(v.State, pending.ID)
		if err != nil {
			return nil, err
		}
		if err := inflight.Grow(ctx, lifecycle.InputBytes(items[i].Input)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Item returns an input that was admitted, whatever has become of it.
func (r *Reader) Item(ctx context.Context, id, item string) (session.Item, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return session.Item{}, err
	}
	return r.item(v.State, item)
}

func (r *Reader) item(state *lifecycle.State, item string) (session.Item, error) {
	admitted, err := r.store.Admission(state.Info.ID, item)
	if err != nil {
		return session.Item{}, err
	}
	// An item that was admitted after the state was taken would look dropped.
	if admitted == nil || admitted.Seq >= state.Next {
		return session.Item{}, op.NoEntry("inbox item", item)
	}
	return r.store.Item(state, &admitted.Data, admitted.Time, nil)
}
