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

// forwardEvents is the one sender of events, which keeps them in order. Snapshots are
// sent beside it, since a session whose node has died takes long to answer. The feed
// holds a session's events back while its snapshot is under way.
func (u *uplink) forwardEvents(ctx context.Context) {
	for await.Sleep(ctx, u.timing.pace) {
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
			u.work.Go(func() { u.sendSnapshot(ctx, s) })
		}
	}
}

func (u *uplink) sendSnapshot(ctx context.Context, s *subscription) {
	defer u.feed.release(s)
	switch err := u.snapshot(ctx, s); {
	case errors.Is(err, errNotOwned), errors.Is(err, session.ErrNotFound):
		u.feed.abandon(s) // A relay asks every host for a session that has no owner.
	case err != nil && ctx.Err() == nil:
		u.Logger.Warn("cannot read a session for a viewer", zap.String("session", s.id), zap.Error(err))
		u.feed.refresh(s)
		await.Sleep(ctx, u.timing.retry.Min)
	}
}

// joinDeltas makes one delta of each run that continues a part.
func joinDeltas(events []queued) []queued {
	joined := events[:0]
	for _, e := range events {
		if next, ok := e.Data.(session.Delta); ok && len(joined) > 0 {
			last := &joined[len(joined)-1]
			if d, ok := last.Data.(session.Delta); ok && last.Session == e.Session && last.Seq == e.Seq &&
				d.PartRef == next.PartRef && len(d.Text) < maxJoinedBytes {
				d.Text += next.Text
				last.Data = d
				continue
			}
		}
		joined = append(joined, e)
	}
	return joined
}

func (u *uplink) forward(q queued) {
	s := q.under
	if s.root == "" {
		return // Its first snapshot is still to come.
	}
	if q.Session == s.id {
		isNew := s.since.trim(&q.Event)
		if !isNew {
			return
		}
	}
	if asked, ok := q.Data.(session.Asked); ok {
		q.Data = session.Asked{Request: fitted(asked.Request)}
	}
	for _, n := range httpapi.Notices(q.Event) {
		if !u.emit(s, q.Session, n.Type, n.Data) {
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

// fitted returns a request that a frame can hold. A viewer is told of one that is too
// large, so that it neither goes unseen nor is approved on a part of it.
func fitted(r session.Request) session.Request {
	permissions, _ := httpapi.Requests([]session.Request{r})
	if len(wire.JSON(permissions)) > wire.MaxSnapshotBytes {
		r.Resources = nil
		r.Save = nil
		r.Preview = &session.Preview{TooLarge: true}
	}
	return r
}

// emit sends an event of a session under s. It reports false if that is too large.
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

// snapshotPoint is the place in a session's events where its last snapshot was taken. Events
// from before it may still be queued, or on their way from another node.
type snapshotPoint struct {
	seq uint64
	// streamed has the bytes of each open part that the snapshot held.
	streamed map[session.PartRef]int
}

// trim cuts e down to what the snapshot lacked, and reports whether anything is left.
func (c *snapshotPoint) trim(e *session.Event) bool {
	d, isDelta := e.Data.(session.Delta)
	switch {
	case !isDelta:
		if _, anew := e.Data.(session.StepStarted); anew && e.Seq > c.seq {
			c.streamed = nil // Another attempt begins the same parts again.
		}
		return e.Seq > c.seq
	case d.Kind == session.SummaryPart:
		return true // A snapshot has nothing of a summary until it is complete.
	case e.Seq < c.seq:
		return false
	}
	d.Text = d.Text[min(max(c.streamed[d.PartRef]-d.Offset, 0), len(d.Text)):]
	e.Data = d
	return d.Text != ""
}
