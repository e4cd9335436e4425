package read

import (
	"context"
	"iter"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
)

// Messages returns a page of a session's transcript, with the text so far of a step that is streaming.
func (r *Reader) Messages(ctx context.Context, id string, q session.MessageQuery) ([]session.Message, error) {
	limit, err := pageLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	v, err := r.View(ctx, id)
	if err != nil {
		return nil, err
	}
	page := store.Page{Before: v.State.Next, Newest: !q.OldestFirst, Limit: limit, Kind: q.Kind}
	page.Grow = func(bytes int) error { return inflight.Grow(ctx, bytes) }
	if q.After != "" {
		anchor, err := r.MessageSeq(id, q.After)
		if err != nil {
			return nil, err
		}
		if q.OldestFirst {
			page.From = anchor + 1
		} else {
			page.Before = min(anchor, page.Before)
		}
	}
	messages, err := r.page(v, page)
	if !q.OldestFirst {
		slices.Reverse(messages)
	}
	return messages, err
}

// Message returns one message of a session.
func (r *Reader) Message(ctx context.Context, id, message string) (session.Message, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return session.Message{}, err
	}
	seq, err := r.MessageSeq(id, message)
	if err != nil {
		return session.Message{}, err
	}
	messages, err := r.page(v, store.Page{From: seq, Before: seq + 1, Limit: 1})
	if err != nil {
		return session.Message{}, err
	}
	if len(messages) == 0 {
		return session.Message{}, op.NoEntry("message", message)
	}
	return messages[0], nil
}

// MessageSeq returns the sequence number of the event that begins a message.
func (r *Reader) MessageSeq(id, message string) (uint64, error) {
	seq, err := r.store.MessageSeq(id, message)
	if err != nil {
		return 0, err
	}
	if seq == nil {
		return 0, op.NoEntry("message", message)
	}
	return *seq, nil
}

// Transcript returns a session and its finished messages, oldest first, as they are
// now. Every iteration gives the same ones, and holds only a few at a time.
func (r *Reader) Transcript(ctx context.Context, id string) (session.Info, iter.Seq2[session.Message, error], error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return session.Info{}, nil, err
	}
	return v.State.Info, r.store.FinishedMessages(ctx, v.State, v.State.Next), nil
}

// page reads messages, oldest first, and fills in the text and the output that are still streaming.
func (r *Reader) page(v op.View, page store.Page) ([]session.Message, error) {
	messages, err := r.store.Messages(v.State, page)
	for _, m := range messages {
		for i := range min(len(m.Parts), len(v.Draft)) {
			if m.ID == v.Draft[i].Message {
				m.Parts[i].Text = v.Draft[i].Text
			}
		}
		for i, p := range m.Parts {
			if o := v.Output; o != nil && o.Message == m.ID && o.Call == p.Call.ID && p.Result == nil {
				m.Parts[i].Output = o
			}
		}
	}
	return messages, err
}
