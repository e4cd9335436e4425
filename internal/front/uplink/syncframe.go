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

// sendState sends the current state of a subscription's session in a sync frame, and then
// replays what is still open.
func (u *uplink) sendState(ctx context.Context, s *subscription) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, root, err := u.owned(ctx, s.id)
	if err != nil {
		return err
	}
	// Follow the descendants first, so that no answer to one of their approvals or questions is missed.
	descendants, err := u.followDescendants(ctx, s)
	if err != nil {
		return err
	}
	state := wire.Snapshot{Messages: []json.RawMessage{}}
	room := wire.MaxSnapshotBytes
	moment, err := u.relayed.Moment(ctx, s.id, func(m session.Message) bool {
		text, fits := u.withBlobs(wire.JSON(httpapi.Message(withoutResultFiles(m))))
		room -= len(text) + len(",")
		state.Truncated = !fits || room < 0
		if !state.Truncated {
			state.Messages = append(state.Messages, text)
		}
		return !state.Truncated
	})
	if err != nil {
		return err
	}
	slices.Reverse(state.Messages)
	for i, r := range moment.Requests {
		moment.Requests[i] = fitToFrame(r)
	}
	permissions, forms := httpapi.Requests(moment.Requests)
	state.Session = wire.JSON(httpapi.Session(moment.Info))
	state.Status = statusFor(nil, moment.Activity)
	state.Permissions = encodeEach(permissions)
	state.Forms = encodeEach(forms)

	s.root = root
	s.since = syncPoint{seq: moment.Seq, streamed: moment.Streamed}
	fits := u.emit(s, s.id, wire.EventSnapshot, wire.JSON(state))
	if !fits {
		// Leave out the approvals and questions. The replay sends each in a frame of its own.
		state.Permissions = []json.RawMessage{}
		state.Forms = []json.RawMessage{}
		u.emit(s, s.id, wire.EventSnapshot, wire.JSON(state))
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

// followDescendants makes s follow its session's most recent descendants, and returns them,
// each after its parent.
func (u *uplink) followDescendants(ctx context.Context, s *subscription) ([]session.Info, error) {
	family := []session.Info{{ID: s.id}}
	for i := 0; i < len(family) && len(family) <= maxDescendants; i++ {
		q := session.ListQuery{Parent: new(family[i].ID), Limit: maxDescendants + 1 - len(family)}
		children, err := u.host.List(ctx, q)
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

// replay sends again the events that announced each descendant, open approval, open question
// and undelivered prompt. Prompts are included because the event that delivers one does not
// repeat its text.
func (u *uplink) replay(s *subscription, m port.Moment, descendants []session.Info) {
	resend := func(id string, data session.Data) {
		for _, n := range httpapi.Events(session.Event{Session: id, Data: data}) {
			u.emit(s, id, n.Type, n.Data)
		}
	}
	for _, info := range descendants {
		u.emit(s, info.ID, eventCreated, wire.JSON(object{
			"info":      httpapi.Session(info),
			"sessionID": info.ID,
			"parentID":  info.Parent,
			"title":     info.Title,
		}))
	}
	for _, r := range m.Requests {
		if len(r.Questions) > 0 {
			u.emit(s, r.Session, eventQuestion, wire.JSON(questionOf(r)))
		} else {
			resend(r.Session, session.Asked{Request: r})
		}
	}
	for _, item := range m.Inbox {
		resend(s.id, session.Admitted{Item: item.ID, Kind: item.Kind, Input: item.Input, Delivery: item.Delivery})
	}
}

type object = map[string]any

func questionOf(r session.Request) object {
	questions := make([]object, len(r.Questions))
	for i, q := range r.Questions {
		questions[i] = object{
			"question": q.Text,
			"header":   q.Header,
			"options":  encodeEach(q.Options),
			"multiple": q.Multiple,
		}
	}
	return object{
		"id":        r.ID,
		"sessionID": r.Session,
		"questions": questions,
		"tool":      object{"messageID": r.Message, "callID": r.Call},
	}
}
