package actors

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
)

const (
	defaultPage = 50
	maxPage     = 1000
	// readAheadBytes is about how much of a whole transcript is read at a time.
	readAheadBytes = 256 << 10
)

// MessageQuery selects a page of a transcript.
type MessageQuery struct {
	// Limit is 50 if zero, and at most 1,000.
	Limit int
	// OldestFirst reverses the default order.
	OldestFirst bool
	// After is the id of the message that the page follows, in that order.
	After string
	// Kind, if set, leaves the other kinds out.
	Kind session.MessageKind
}

// Messages returns a page of a session's transcript, with the text so far of a
// step that is streaming.
func (h *Host) Messages(ctx context.Context, id string, q MessageQuery) ([]session.Message, error) {
	messages, err := h.streaming().Messages(ctx, id, q)
	if err != nil {
		return nil, err
	}
	for i, m := range messages {
		if messages[i].Input, err = h.store.LoadBlobs(m.Input); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// Messages is [Host.Messages], but leaves blobs unread.
func (h Streaming) Messages(ctx context.Context, id string, q MessageQuery) ([]session.Message, error) {
	limit, err := pageLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	v, err := h.view(ctx, id)
	if err != nil {
		return nil, err
	}
	page := store.Page{Before: v.State.Next, Newest: !q.OldestFirst, Limit: limit, Kind: q.Kind}
	page.Grow = func(bytes int) error { return inflight.Grow(ctx, bytes) }
	if q.After != "" {
		anchor, err := h.messageSeq(id, q.After)
		if err != nil {
			return nil, err
		}
		if q.OldestFirst {
			page.From = anchor + 1
		} else {
			page.Before = min(anchor, page.Before)
		}
	}
	messages, err := h.readMessages(v, page)
	if !q.OldestFirst {
		slices.Reverse(messages)
	}
	return messages, err
}

// Message returns one message of a session.
func (h *Host) Message(ctx context.Context, id, message string) (session.Message, error) {
	m, err := h.streaming().Message(ctx, id, message)
	if err == nil {
		m.Input, err = h.store.LoadBlobs(m.Input)
	}
	return m, err
}

// Message is [Host.Message], but leaves blobs unread.
func (h Streaming) Message(ctx context.Context, id, message string) (session.Message, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Message{}, err
	}
	seq, err := h.messageSeq(id, message)
	if err != nil {
		return session.Message{}, err
	}
	messages, err := h.readMessages(v, store.Page{From: seq, Before: seq + 1, Limit: 1})
	if len(messages) == 0 {
		return session.Message{}, cmp.Or(err, noEntry("message", message))
	}
	return messages[0], err
}

func (h *Host) messageSeq(id, message string) (uint64, error) {
	seq, err := h.store.MessageSeq(id, message)
	if seq == nil {
		return 0, cmp.Or(err, noEntry("message", message))
	}
	return *seq, nil
}

func (h *Host) readMessages(v op.View, page store.Page) ([]session.Message, error) {
	messages, err := h.store.Messages(v.State, page)
	for _, m := range messages {
		for i := range min(len(m.Parts), len(v.Draft)) {
			if m.ID == v.Draft[i].Message {
				m.Parts[i].Text = v.Draft[i].Text
			}
		}
	}
	return messages, err
}

// finishedMessages yields those that begin before the event end, as they stand in
// state. It holds nothing of the journal while its caller has a message.
func (h *Host) finishedMessages(ctx context.Context, state *lifecycle.State, end uint64) iter.Seq2[session.Message, error] {
	return func(yield func(session.Message, error) bool) {
		for from := uint64(0); from < end; {
			var batch []session.Message
			size := 0
			err := h.store.Transcript(state, from, func(m session.Message) bool {
				if m.Seq < end && !m.Open() {
					batch = append(batch, m)
					size += store.MessageBytes(m)
				}
				return m.Seq < end && size < readAheadBytes
			})
			if err = cmp.Or(err, ctx.Err()); err != nil {
				yield(session.Message{}, err)
				return
			}
			for _, m := range batch {
				from = m.Seq + 1
				if !yield(m, nil) {
					return
				}
			}
			if size < readAheadBytes {
				return
			}
		}
	}
}

func pageLimit(limit int) (int, error) {
	if limit < 0 || limit > maxPage {
		return 0, fmt.Errorf("%w: a page holds 1 to %d entries, not %d", session.ErrInvalid, maxPage, limit)
	}
	return cmp.Or(limit, defaultPage), nil
}

func noEntry(what, id string) error { return fmt.Errorf("%s %.300s: %w", what, id, session.ErrNoEntry) }
