package actors

import (
	"context"
	"io"
	"iter"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// Streaming is a host that does not load large prompts. Its Prompt, Inbox, Item,
// Messages, Message, Watch, Subscribe and Log name a [session.Blob] in place of the
// content. It is for Troupe's own server.
type Streaming struct{ *Host }

// Streaming is for Troupe's own server, which alone can name its argument.
func (h *Host) Streaming(port.Key) Streaming { return h.streaming() }

func (h *Host) streaming() Streaming { return Streaming{h} }

// OpenBlob returns the content of a large attachment, or the rest of a long prompt.
// Once its session is deleted, the reader gives [session.ErrNotFound].
func (h Streaming) OpenBlob(b session.Blob) io.Reader { return h.store.OpenBlob(b) }

// Transcript returns a session and its finished messages, oldest first, as they are
// now. Every iteration gives the same ones, and holds only a few at a time.
func (h Streaming) Transcript(ctx context.Context, id string) (session.Info, iter.Seq2[session.Message, error], error) {
	return h.reader().Transcript(ctx, id)
}

// Messages is [Host.Messages], but leaves blobs unread.
func (h Streaming) Messages(ctx context.Context, id string, q MessageQuery) ([]session.Message, error) {
	return h.reader().Messages(ctx, id, q)
}

// Message is [Host.Message], but leaves blobs unread.
func (h Streaming) Message(ctx context.Context, id, message string) (session.Message, error) {
	return h.reader().Message(ctx, id, message)
}

// Inbox is [Host.Inbox], but leaves blobs unread.
func (h Streaming) Inbox(ctx context.Context, id string) ([]session.Item, error) {
	return h.reader().Inbox(ctx, id)
}

// Item is [Host.Item], but leaves blobs unread.
func (h Streaming) Item(ctx context.Context, id, item string) (session.Item, error) {
	return h.reader().Item(ctx, id, item)
}
