package actors

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/attachment"
)

// attach reads the prompt's files, and moves all that is large into blobs.
func (p *preparation) attach(ctx context.Context) error {
	h := p.host
	if len(p.Input.Files) > 0 {
		claim, err := p.loadFiles(ctx)
		defer claim.Release()
		if err != nil {
			return err
		}
	}
	in, err := h.store.PutBlobs(p.owner, p.Input)
	if err != nil {
		return fmt.Errorf("%w: cannot store the prompt: %w", session.ErrUnavailable, err)
	}
	p.Input = in
	return nil
}

// loadFiles returns the claim on what it has read from disk, even with an error.
func (p *preparation) loadFiles(ctx context.Context) (*inflight.Claim, error) {
	h, dir, files := p.host, p.info.Directory, p.Input.Files
	bounds := attachment.Bounds{Bytes: h.config.Limits.RequestBytes, Refused: h.tools.env.DataDir}
	size, err := workspace.ReadOrFail(ctx, dir, func() (int64, error) { return attachment.BytesOnDisk(files), nil })
	if err != nil {
		return nil, err
	}
	claim, err := h.bytesInFlight.Claim(ctx, inflight.Loaded, min(size, int64(bounds.Bytes)))
	if err != nil {
		return nil, err
	}
	p.Input.Files, err = workspace.ReadOrFail(ctx, dir, func() ([]session.File, error) { return attachment.Load(ctx, files, bounds) })
	return claim, err
}

// loadedContext is a model's context with its blobs in memory, as hooks see it.
type loadedContext struct {
	messages []session.Message
	claim    *inflight.Claim
	// texts has each text with placeholders, by what it stands for.
	texts map[string]string
	// files has the files' blobs by their digests.
	files map[string]session.Blob
}

// loadContext takes messages from [forModel]. The caller releases the claim.
func (h *Host) loadContext(ctx context.Context, messages []session.Message) (*loadedContext, error) {
	c := &loadedContext{messages: slices.Clone(messages), texts: map[string]string{}, files: map[string]session.Blob{}}
	var size int64
	for _, m := range messages {
		size += splice.Parse([]byte(m.Input.Text)).StoredBytes()
		for _, b := range m.Input.Blobs() {
			size += b.Size
			c.files[b.Digest] = b
		}
	}
	var err error
	if c.claim, err = h.bytesInFlight.Await(ctx, inflight.Loaded, size); err != nil {
		return nil, err
	}
	for i := range c.messages {
		if err := c.load(h, &c.messages[i].Input); err != nil {
			c.claim.Release()
			return nil, failing(session.FailureStorage, err)
		}
	}
	return c, nil
}

func (c *loadedContext) load(h *Host, in *session.Input) (err error) {
	if short := in.Text; splice.Holds([]byte(short)) {
		if in.Text, err = splice.Parse([]byte(short)).Plain(h.store.OpenBlob); err != nil {
			return err
		}
		c.texts[in.Text] = short
	}
	*in, err = h.store.LoadBlobs(*in)
	return err
}

// unload puts the blobs back wherever the hooks have left their content as it was,
// so that the request does not hold it.
func (c *loadedContext) unload(messages []session.Message) []session.Message {
	for i := range messages {
		in := &messages[i].Input
		if short, unchanged := c.texts[in.Text]; unchanged {
			in.Text = short
		}
		for j, f := range in.Files {
			if b, unchanged := c.files[store.NameBlob("", f.Data).Digest]; unchanged {
				in.Files[j].Data, in.Files[j].Blob = nil, &b
			}
		}
	}
	return messages
}

// clippedText returns at most about limit bytes of a text from [forModel].
func (h *Host) clippedText(ctx context.Context, text string, limit int) (string, error) {
	document := splice.Parse([]byte(text))
	if document.StoredBytes() == 0 {
		return text, nil
	}
	claim, err := h.bytesInFlight.Await(ctx, inflight.Loaded, document.StoredBytes())
	if err != nil {
		return "", err
	}
	defer claim.Release()
	text, err = document.Plain(h.store.OpenBlob)
	return clip(text, limit), err
}
