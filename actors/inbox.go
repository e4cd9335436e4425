package actors

import (
	"cmp"
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
)

// Inbox returns a session's undelivered inputs, in the order of their admission.
func (h *Host) Inbox(ctx context.Context, id string) ([]session.Item, error) {
	items, err := h.streaming().Inbox(ctx, id)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		if items[i].Input, err = h.store.LoadBlobs(item.Input); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Inbox is [Host.Inbox], but leaves blobs unread.
func (h Streaming) Inbox(ctx context.Context, id string) ([]session.Item, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return nil, err
	}
	items := make([]session.Item, len(v.State.Inbox))
	for i, pending := range v.State.Inbox {
		if items[i], err = h.readItem(v.State, pending.ID); err != nil {
			return nil, err
		}
		if err := inflight.Grow(ctx, store.InputBytes(items[i].Input)); err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Item returns an input that was admitted, whatever has become of it.
func (h *Host) Item(ctx context.Context, id, item string) (session.Item, error) {
	return h.loadItem(h.streaming().Item(ctx, id, item))
}

// Item is [Host.Item], but leaves blobs unread.
func (h Streaming) Item(ctx context.Context, id, item string) (session.Item, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Item{}, err
	}
	return h.readItem(v.State, item)
}

// DropItem discards an undelivered input. Any other id changes nothing.
func (h *Host) DropItem(ctx context.Context, id, item string) error {
	return h.command(ctx, id, lifecycle.DropItem{Item: item})
}

// SetDelivery changes when an undelivered input is delivered. Steering wakes the session.
func (h *Host) SetDelivery(ctx context.Context, id, item string, d session.Delivery) error {
	if err := checkDelivery(d); err != nil {
		return err
	}
	return h.command(ctx, id, lifecycle.ChangeDelivery{Item: item, Delivery: d})
}

func (h *Host) readItem(state *lifecycle.State, item string) (session.Item, error) {
	admitted, err := h.store.Admission(state.Info.ID, item)
	// To a state from before its admission, an item would look dropped.
	if admitted == nil || admitted.Seq >= state.Next {
		return session.Item{}, cmp.Or(err, noEntry("inbox item", item))
	}
	return h.item(state, &admitted.Data, admitted.Time)
}

func (h *Host) item(state *lifecycle.State, a *session.Admitted, at session.Millis) (item session.Item, err error) {
	item = session.Item{ID: a.Item, Kind: a.Kind, Created: at, Input: a.Input, Delivery: a.Delivery}
	if pending := state.Item(a.Item); pending != nil {
		item.Delivery, item.WakePending, item.Parked = pending.Delivery, pending.Wake, pending.Parked
		return item, nil
	}
	item.PromotedSeq, err = h.store.DeliverySeq(state.Info.ID, a.Item)
	item.Dropped = item.PromotedSeq == nil
	return item, err
}
