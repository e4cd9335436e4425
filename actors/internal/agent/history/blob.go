package history

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/base/splice"
)

// Loaded is a context with its blobs in memory, as plugins see it.
type Loaded struct {
	Messages []session.Message

	claim *inflight.Claim
	// texts maps each loaded text to its form with placeholders.
	texts map[string]string
	// files has the files' blobs by their digests.
	files map[string]session.Blob
}

// Load reads the blobs of the messages that [Reader.Messages] has returned. It waits for
// room in the budget of bytes in flight, which the caller gives back with [Loaded.Release].
func (r Reader) Load(ctx context.Context, messages []session.Message) (*Loaded, error) {
	l := &Loaded{Messages: slices.Clone(messages), texts: map[string]string{}, files: map[string]session.Blob{}}
	var size int64
	for _, m := range messages {
		size += splice.Parse([]byte(m.Input.Text)).StoredBytes()
		for _, b := range m.Input.Blobs() {
			size += b.Size
			l.files[b.Digest] = b
		}
	}
	claim, err := r.InFlight.Await(ctx, inflight.Loaded, size)
	if err != nil {
		return nil, err
	}
	l.claim = claim
	for i := range l.Messages {
		if err := l.load(r.Source, &l.Messages[i].Input); err != nil {
			l.Release()
			return nil, &session.Failure{Type: session.FailureStorage, Message: err.Error()}
		}
	}
	return l, nil
}

func (l *Loaded) load(source Source, in *session.Input) error {
	if splice.Holds([]byte(in.Text)) {
		text, err := splice.Parse([]byte(in.Text)).Plain(source.OpenBlob)
		if err != nil {
			return err
		}
		l.texts[text] = in.Text
		in.Text = text
	}
	loaded, err := source.LoadBlobs(*in)
	*in = loaded
	return err
}

// Release gives the bytes back to the budget.
func (l *Loaded) Release() { l.claim.Release() }

// Unload puts the blobs back wherever plugins have left their content as it was, so that
// the model call does not hold that in memory.
func (l *Loaded) Unload(messages []session.Message) []session.Message {
	for i := range messages {
		in := &messages[i].Input
		if short, unchanged := l.texts[in.Text]; unchanged {
			in.Text = short
		}
		for j, f := range in.Files {
			if b, unchanged := l.files[store.NameBlob("", f.Data).Digest]; unchanged {
				in.Files[j].Data = nil
				in.Files[j].Blob = &b
			}
		}
	}
	return messages
}

// clippedText fills in the placeholders of a text, if it has any, and then cuts it to about limit bytes.
func (r Reader) clippedText(ctx context.Context, text string, limit int) (string, error) {
	document := splice.Parse([]byte(text))
	if document.StoredBytes() == 0 {
		return text, nil
	}
	claim, err := r.InFlight.Await(ctx, inflight.Loaded, document.StoredBytes())
	if err != nil {
		return "", err
	}
	defer claim.Release()
	text, err = document.Plain(r.Source.OpenBlob)
	return Clip(text, limit), err
}
