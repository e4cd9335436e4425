package uplink

import (
	"context"
	"encoding/json"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/relay/wire"
)

// maxJoinedBytes bounds a delta that is made of several.
const maxJoinedBytes = 16 << 10

// forwardEvents is the only sender of events, which keeps them in order. Each sync frame is sent
// from a goroutine of its own, because a session whose node has died takes long to answer. The
// feed holds a session's events back until its sync frame is sent.
func (u *uplink) forwardEvents(ctx context.Context) {
	for await.Sleep(ctx, u.Timing.BatchGap) {
		select {
		case <-u.feed.grown:
		case <-ctx.Done():
			return
		}
		events, stale := u.feed.take()
		for _, e := range joinDeltas(events) {
			u.forward(e)
		}
		for _, s := range stale {
			u.work.Go(func() { u.resync(ctx, s) })
		}
	}
}

func (u *uplink) resync(ctx context.Context, s *subscription) {
	defer u.feed.release(s)
	err := u.sendState(ctx, s)
	switch {
	case errors.Is(err, errNotOwned), errors.Is(err, session.ErrNotFound):
		u.feed.abandon(s) // A relay asks every host for a session that has no owner.
	case err != nil && ctx.Err() == nil:
		u.Logger.Warn("cannot read a session for a viewer", zap.String("session", s.id), zap.Error(err))
		u.feed.refresh(s)
		await.Sleep(ctx, u.Timing.Retry.Min)
	}
}

// joinDeltas merges consecutive deltas of the same part. It reuses the memory of events.
func joinDeltas(events []queued) []queued {
	joined := events[:0]
	for _, e := range events {
		if last := len(joined) - 1; last >= 0 && canJoin(joined[last], e) {
			d := joined[last].Data.(session.Delta)
			d.Text += e.Data.(session.Delta).Text
			joined[last].Data = d
		} else {
			joined = append(joined, e)
		}
	}
	return joined
}

// canJoin reports whether a and b are deltas of the same part, and a has room for more text.
func canJoin(a, b queued) bool {
	first, firstIsDelta := a.Data.(session.Delta)
	second, secondIsDelta := b.Data.(session.Delta)
	if !firstIsDelta || !secondIsDelta {
		return false
	}
	samePart := a.Session == b.Session && a.Seq == b.Seq && first.PartRef == second.PartRef
	return samePart && len(first.Text) < maxJoinedBytes
}

func (u *uplink) forward(q queued) {
	s := q.under
	if s.root == "" {
		return // Its first sync frame is still to come.
	}
	if q.Session == s.id {
		isNew := s.since.trim(&q.Event)
		if !isNew {
			return
		}
	}
	switch d := q.Data.(type) {
	case session.Asked:
		q.Data = session.Asked{Request: fitToFrame(d.Request)}
	case session.ToolSettled:
		d.Result.Files = nil // See withoutResultFiles.
		q.Data = d
	}
	for _, n := range httpapi.Events(q.Event) {
		fits := u.emit(s, q.Session, n.Type, n.Data)
		if !fits {
			u.feed.refresh(s)
		}
	}
	switch q.Data.(type) {
	case session.Deleted:
		u.feed.unsubscribe(q.Session)
	case session.Detached:
		u.feed.refresh(s) // That ends s, unless a new turn has attached the session again.
	}
}

// fitToFrame returns an approval that fits in a frame. One that is too large loses its details
// and is marked so. The viewer then still sees it, but cannot approve it after seeing only a
// part.
func fitToFrame(r session.Request) session.Request {
	permissions, _ := httpapi.Requests([]session.Request{r})
	if len(wire.JSON(permissions)) > wire.MaxSnapshotBytes {
		r.Resources = nil
		r.Save = nil
		r.Preview = &session.Preview{TooLarge: true}
	}
	return r
}

// emit sends an event of the session id to the viewers of s. It reports false if the event is
// too large.
func (u *uplink) emit(s *subscription, id, event string, data json.RawMessage) bool {
	data, fits := u.withBlobs(data)
	if !fits {
		return false
	}
	f := wire.Frame{Type: wire.TypeEvent, SessionID: id, Event: event, Data: data}
	if id != s.root {
		f.ParentSessionID = s.root
	}
	return u.link.send(f)
}

// syncPoint is the place in a session's events where its last sync frame was taken. Events
// from before it may still be queued, or on their way from another node.
type syncPoint struct {
	seq uint64
	// streamed has the bytes of each open part that the sync frame held.
	streamed map[session.PartRef]int
}

// trim cuts e down to what the sync frame lacked, and reports whether anything is left.
func (c *syncPoint) trim(e *session.Event) bool {
	d, isDelta := e.Data.(session.Delta)
	switch {
	case !isDelta:
		if _, isStart := e.Data.(session.StepStarted); isStart && e.Seq > c.seq {
			c.streamed = nil // Another attempt begins the same parts again.
		}
		return e.Seq > c.seq
	case d.Kind == session.SummaryPart:
		return true // A sync frame has nothing of a summary until it is complete.
	case e.Seq < c.seq:
		return false
	}
	alreadySent := max(c.streamed[d.PartRef]-d.Offset, 0)
	d.Text = d.Text[min(alreadySent, len(d.Text)):]
	e.Data = d
	return d.Text != ""
}
