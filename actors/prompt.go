package actors

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/attachment"
	"github.com/troupe/troupe/internal/ids"
)

// Prompt is an input for a session.
type Prompt struct {
	// ID begins with "msg_". Choose one to make the prompt safe to send again:
	// the same id with the same content is admitted once.
	ID   string
	Text string
	// Files need only a URI, which is file: or data:.
	Files []session.File
	// Metadata is a JSON object that the host only keeps.
	Metadata json.RawMessage
	// Delivery is [session.Steer] if empty.
	Delivery session.Delivery
	// AdmitOnly puts the prompt in the inbox without waking the session.
	AdmitOnly bool
}

// Prompt admits an input, and returns once that is on disk. It does not wait for
// the turn; [Host.Wait] does.
func (h *Host) Prompt(ctx context.Context, id string, p Prompt) (session.Item, error) {
	op := promptOp{Fresh: p.ID == "", Admitted: session.Admitted{
		Item:     p.ID,
		Input:    session.Input{Text: strings.ToValidUTF8(p.Text, "\uFFFD"), Files: p.Files, Metadata: bytes.Clone(p.Metadata)},
		Delivery: cmp.Or(p.Delivery, session.Steer),
		Wake:     !p.AdmitOnly,
	}}
	if op.Fresh {
		op.Item = ids.New("msg_")
	}
	if err := cmp.Or(h.Ready(), checkID("msg_", op.Item), checkDelivery(op.Delivery), checkMetadata(p.Metadata),
		checkSize("the prompt", len(p.Text)+len(p.Metadata), h.config.Limits.RequestBytes)); err != nil {
		return session.Item{}, err
	}
	op.Digest = digestOf(op.Input, op.Delivery)
	return ask[session.Item](ctx, h, id, op)
}

// digestOf identifies a prompt's content, however its metadata is spelled. It is
// stored, so what goes into it can never change.
func digestOf(in session.Input, delivery session.Delivery) string {
	var metadata map[string]any
	decoder := json.NewDecoder(bytes.NewReader(in.Metadata))
	decoder.UseNumber()
	_ = decoder.Decode(&metadata) // It was checked, and none is the same as an empty one.
	content := []any{in.Text, delivery}
	if len(metadata) > 0 {
		content = append(content, metadata)
	}
	for _, f := range in.Files {
		content = append(content, f.URI, f.Name, f.Description, f.Mention)
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(content) // All of it came from JSON.
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:18])
}

func checkDelivery(d session.Delivery) error {
	if d != session.Steer && d != session.Queue {
		return fmt.Errorf("%w: the delivery is %.100q, not %q or %q", session.ErrInvalid, d, session.Steer, session.Queue)
	}
	return nil
}

type promptOp struct {
	session.Admitted
	// Fresh says that the host has just minted the id, so this is no retry.
	Fresh    bool
	Prepared bool
}

func (op promptOp) perform(c *coordinator, r *request) {
	// An append in doubt may be this very prompt's first try.
	err := c.flush()
	var prior *store.Found[session.Admitted]
	if err == nil && !op.Fresh {
		prior, err = c.host.priorAdmission(c.owner.Session, op.Item)
	}
	switch {
	case err != nil:
		r.finish(nil, err)
	case prior != nil:
		if err := c.command(lifecycle.Admit{Admitted: op.Admitted, Prior: prior.Data.Digest}); err != nil {
			r.finish(nil, err)
			return
		}
		r.finish(c.host.item(c.state, &prior.Data, prior.Time))
	case !op.Prepared && (len(op.Input.Files) > 0 || c.host.prepare != nil):
		c.prepare(op, r)
	default:
		if err := c.command(lifecycle.Admit{Admitted: op.Admitted}); err != nil {
			r.finish(nil, err)
			return
		}
		r.finish(c.host.item(c.state, &op.Admitted, c.state.Last))
	}
}

// priorAdmission returns what was admitted under an id before, or nil.
func (h *Host) priorAdmission(id, item string) (*store.Found[session.Admitted], error) {
	prior, err := h.store.Admission(id, item)
	if prior != nil || err != nil {
		return prior, err
	}
	seq, err := h.store.MessageSeq(id, item)
	if seq != nil {
		err = fmt.Errorf("%w: %s is the id of a message that is not a prompt", session.ErrConflict, item)
	}
	return nil, err
}

// prepare reads a prompt's attachments in a runner, where an interrupt reaches it.
func (c *coordinator) prepare(op promptOp, r *request) {
	h := c.host
	c.spawn(&runner{kind: preparing, request: r}, func(ctx context.Context) any {
		if h.prepare != nil {
			if err := h.prepare(ctx); err != nil {
				return err
			}
		}
		files, err := attachment.Load(ctx, op.Input.Files, attachment.Bounds{Bytes: h.config.Limits.RequestBytes, Refused: h.tools.env.DataDir})
		if err != nil {
			return err
		}
		op.Input.Files, op.Prepared = files, true
		return op
	})
}

func (c *coordinator) prepared(r *runner, report any) {
	if r.asked && c.join != nil {
		c.join.Prompts++
	}
	op, ok := report.(promptOp)
	err, failed := report.(error)
	switch {
	case c.state.Deleting || c.erased:
		err = c.notFound()
	case c.host.closed():
		err = errClosing
	case r.asked:
		err = fmt.Errorf("%w: the prompt was interrupted while it was prepared, and was not admitted", session.ErrConflict)
	case ok:
		op.perform(c, r.request)
		return
	case !failed:
		err = fmt.Errorf("cannot prepare the prompt: %v", report)
	}
	r.request.finish(nil, err)
}
