package uplink

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/relay/wire"
)

// The events that the protocol replays in OpenCode 1's shapes.
const (
	eventCreated  = "session.created"
	eventQuestion = "question.asked"
)

// snapshot sends a subscription's session as it stands, and the protocol's replays.
func (u *uplink) snapshot(ctx context.Context, s *subscription) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, root, err := u.owned(ctx, s.id)
	if err != nil {
		return err
	}
	// They are followed first, so that no answer to a request in the snapshot is missed.
	descendants, err := u.followDescendants(ctx, s)
	if err != nil {
		return err
	}
	shot, room := wire.Snapshot{Messages: []json.RawMessage{}}, wire.MaxSnapshotBytes
	moment, err := u.relayed.Moment(ctx, s.id, func(m session.Message) bool {
		text, fits := u.withBlobs(wire.JSON(httpapi.Message(m)))
		room -= len(text) + len(",")
		shot.Truncated = !fits || room < 0
		if !shot.Truncated {
			shot.Messages = append(shot.Messages, text)
		}
		return !shot.Truncated
	})
	if err != nil {
		return err
	}
	slices.Reverse(shot.Messages)
	for i, r := range moment.Requests {
		moment.Requests[i] = fitted(r)
	}
	permissions, forms := httpapi.Requests(moment.Requests)
	shot.Session = wire.JSON(httpapi.Session(moment.Info))
	shot.Status = statusFor(nil, moment.Activity)
	shot.Permissions = encodeEach(permissions)
	shot.Forms = encodeEach(forms)

	s.root = root
	s.since = snapshotPoint{moment.Seq, moment.Streamed}
	if !u.emit(s, s.id, wire.EventSnapshot, wire.JSON(shot)) {
		shot.Permissions, shot.Forms = []json.RawMessage{}, []json.RawMessage{} // Each has a replay of its own.
		u.emit(s, s.id, wire.EventSnapshot, wire.JSON(shot))
	}
	u.replay(s, moment, descendants)
	return nil
}

func encodeEach[T any](values []T) []json.RawMessage {
	texts := make([]json.RawMessage, len(values))
	for i, v := range values {
		texts[i] = wire.JSON(v)
	}
	return texts
}

// followDescendants makes s follow the most recent of them, and returns those,
// each after its parent.
func (u *uplink) followDescendants(ctx context.Context, s *subscription) ([]session.Info, error) {
	family := []session.Info{{ID: s.id}}
	for i := 0; i < len(family) && len(family) <= maxDescendants; i++ {
		children, err := u.host.List(ctx, session.ListQuery{Parent: new(family[i].ID), Limit: maxDescendants + 1 - len(family)})
		if err != nil {
			return nil, err
		}
		for _, child := range slices.Backward(children) {
			u.feed.follow(s, child.ID)
			family = append(family, child)
		}
	}
	return family[1:], nil
}

// replay sends the events that began what is still open. An undelivered prompt is
// among them, since the event that delivers it does not repeat its text.
func (u *uplink) replay(s *subscription, m port.Moment, descendants []session.Info) {
	again := func(id string, data session.Data) {
		for _, n := range httpapi.Notices(session.Event{Session: id, Data: data}) {
			u.emit(s, id, n.Type, n.Data)
		}
	}
	for _, info := range descendants {
		u.emit(s, info.ID, eventCreated, wire.JSON(object{
			"info": httpapi.Session(info), "sessionID": info.ID, "parentID": info.Parent, "title": info.Title,
		}))
	}
	for _, r := range m.Requests {
		if len(r.Questions) > 0 {
			u.emit(s, r.Session, eventQuestion, wire.JSON(questionOf(r)))
		} else {
			again(r.Session, session.Asked{Request: r})
		}
	}
	for _, item := range m.Inbox {
		again(s.id, session.Admitted{Item: item.ID, Kind: item.Kind, Input: item.Input, Delivery: item.Delivery})
	}
}

type object = map[string]any

func questionOf(r session.Request) object {
	questions := make([]object, len(r.Questions))
	for i, q := range r.Questions {
		questions[i] = object{"question": q.Text, "header": q.Header, "options": encodeEach(q.Options), "multiple": q.Multiple}
	}
	return object{"id": r.ID, "sessionID": r.Session, "questions": questions, "tool": object{"messageID": r.Message, "callID": r.Call}}
}
