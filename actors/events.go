package actors

import (
	"context"
	"iter"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Watch calls f with the events of a session, or of all sessions if id is empty,
// as they happen. It is for servers that fan events out: f runs inside the
// session's actor, so it must be quick, must not call the host, and may run for
// several sessions at once. Other programs want [Host.Subscribe].
func (h *Host) Watch(id string, f func([]session.Event)) (stop func()) {
	return h.parts.Hub.Listen(id, feed.Listener{Events: func(events []session.Event, _ bool) {
		loaded, err := h.parts.Store.LoadEvents(events)
		if err != nil {
			h.parts.Log.Error("a watcher gets a prompt without its large parts", zap.Error(err))
			loaded = events
		}
		f(loaded)
	}})
}

// Subscription is a live feed of events, deltas included.
type Subscription struct{ feed *feed.Subscription }

// Subscribe returns the events of a session, or of all sessions if id is empty,
// from now on. Close it when done.
func (h *Host) Subscribe(id string) *Subscription {
	return &Subscription{h.parts.Hub.Subscribe(h.parts.UntilClose.Done(), id, h.parts.Store.LoadEvents)}
}

// Next waits for the next event. A subscriber that falls too far behind, or whose
// node cannot read an event, gets [session.ErrLimit] where the gap begins. It can catch
// up with [Host.Log].
func (s *Subscription) Next(ctx context.Context) (session.Event, error) { return s.feed.Next(ctx) }

// Close ends the subscription.
func (s *Subscription) Close() { s.feed.Close() }

// LogQuery selects a part of a session's journal.
type LogQuery = session.LogQuery

// Log returns a session's journaled events, with no gap and no repeat. It reads
// them from the journal at the caller's own pace, so it never falls behind. An
// error is the last value.
func (h *Host) Log(ctx context.Context, id string, q LogQuery) iter.Seq2[session.Event, error] {
	return func(yield func(session.Event, error) bool) {
		for e, err := range h.parts.Logs.Read(ctx, id, q) {
			if err == nil {
				e, err = h.parts.Store.LoadEvent(e)
			}
			more := yield(e, err)
			if !more || err != nil {
				return
			}
		}
	}
}

// Wait returns once a session is not busy: at once if it is not, and otherwise
// when it becomes idle, unknown or quarantined, or is deleted.
func (h *Host) Wait(ctx context.Context, id string) error {
	return h.parts.Hub.WaitForTurn(ctx, h.parts.UntilClose.Done(), id, func() (*lifecycle.State, error) {
		view, err := h.parts.Read.View(ctx, id)
		return view.State, err
	})
}
