package actors

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// maxCommandBytes bounds a user's shell command, which waits in the session's state.
const maxCommandBytes = 64 << 10

// maxLabelBytes bounds the names, descriptions and mentions of one prompt together.
const maxLabelBytes = 1 << 20

// Prompt is an input for a session.
type Prompt struct {
	// ID begins with "msg_". Choose one to make the prompt safe to send again:
	// the same id with the same content is admitted once.
	ID string
	// Kind is empty for a user's prompt. For a move, Text is the directory.
	Kind session.ItemKind
	Text string
	// Command names a slash command, whose arguments are Text. A plugin's command
	// is run instead of admitted, and gives no item. Under one ID, a plugin's command
	// or a template's shell runs at most once.
	Command string
	// Agents and Skills are those that the text names. They need only an ID.
	Agents, Skills []session.Reference
	// Description stands for a synthetic input's text in a user interface.
	Description string
	// Files need only a URI, which is file: or data:.
	Files []session.File
	// Metadata is a JSON object that the host only keeps.
	Metadata json.RawMessage
	// Delivery is [session.Steer] if empty.
	Delivery session.Delivery
	// AdmitOnly puts the prompt in the inbox without waking the session.
	AdmitOnly bool

	// gated is set by [Host.Prompt] in a cluster. See promptOp.Gated.
	gated bool
	// root is set for a subagent's task. See [session.Admitted].
	root string
}

// Prompt admits an input, and returns once that is on disk. It does not wait for
// the turn; [Host.Wait] does. An overloaded host makes it wait its turn, and beyond
// a bound refuses it with [session.ErrLimit].
func (h *Host) Prompt(ctx context.Context, id string, p Prompt) (session.Item, error) {
	return h.loadItem(h.streaming().Prompt(ctx, id, p))
}

// Prompt is [Host.Prompt], but leaves blobs unread.
func (h Streaming) Prompt(ctx context.Context, id string, p Prompt) (_ session.Item, err error) {
	defer func(start time.Time) { h.monitor.prompted(start, err) }(time.Now())
	if h.node != nil {
		p.gated = true
	} else if err := h.load.admit(ctx, id); err != nil {
		return session.Item{}, err
	}
	return h.prompt(ctx, id, p)
}

// prompt is Prompt for work that is part of a turn under way.
func (h *Host) prompt(ctx context.Context, id string, p Prompt) (session.Item, error) {
	o := op.Prompt{Fresh: p.ID == "", Gated: p.gated, Command: p.Command, Admitted: session.Admitted{
		Item: p.ID,
		Kind: p.Kind,
		Input: session.Input{
			Text: strings.ToValidUTF8(p.Text, "\uFFFD"), Files: p.Files, Agents: p.Agents, Skills: p.Skills,
			Description: p.Description, Metadata: bytes.Clone(p.Metadata),
		},
		Delivery: cmp.Or(p.Delivery, session.Steer),
		Wake:     !p.AdmitOnly,
		Root:     p.root,
	}}
	if o.Fresh {
		o.Item = ids.New("msg_")
	}
	if err := cmp.Or(h.Ready(), checkID("msg_", o.Item), checkDelivery(o.Delivery), checkKind(p), checkMetadata(p.Metadata), checkLabels(p),
		checkSize("the prompt", len(p.Text)+len(p.Metadata), h.config.Limits.RequestBytes)); err != nil {
		return session.Item{}, err
	}
	o.Digest = digest(o)
	admitted, err := op.Ask(ctx, h.sessions, id, o)
	return admitted.Item, err
}

// digest identifies a prompt's content, however its metadata is spelled. It is
// stored, so what goes into it can never change.
func digest(o op.Prompt) string {
	in := o.Input
	var metadata map[string]any
	decoder := json.NewDecoder(bytes.NewReader(in.Metadata))
	decoder.UseNumber()
	_ = decoder.Decode(&metadata) // It was checked, and none is the same as an empty one.
	content := []any{o.Kind, o.Command, in.Text, in.Description, o.Delivery, len(in.Agents)}
	if len(metadata) > 0 {
		content = append(content, metadata)
	}
	for _, f := range in.Files {
		content = append(content, f.URI, f.Name, f.Description, f.Mention)
	}
	for _, r := range slices.Concat(in.Agents, in.Skills) {
		content = append(content, r.ID, r.Mention)
	}
	hash := sha256.New()
	hashJSON(hash, content)
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:18])
}

func checkKind(p Prompt) error {
	switch p.Kind {
	case session.PromptItem:
		return nil
	case session.SyntheticItem, session.CompactionItem, session.MoveItem, session.ShellItem:
		if p.Command != "" || len(p.Files)+len(p.Agents)+len(p.Skills) > 0 {
			return fmt.Errorf("%w: an input of the kind %s takes no command and no attachments", session.ErrInvalid, p.Kind)
		}
		if p.Kind == session.ShellItem {
			return checkSize("the command", len(p.Text), maxCommandBytes)
		}
		return nil
	}
	return fmt.Errorf("%w: unknown kind of input %.100q", session.ErrInvalid, p.Kind)
}

// checkLabels bounds what stays in a prompt's event, however large it is.
func checkLabels(p Prompt) error {
	size := len(p.Description)
	count := func(m *session.Mention) {
		if m != nil {
			size += len(m.Text)
		}
	}
	for _, f := range p.Files {
		size += len(f.Name) + len(f.Description)
		if !strings.HasPrefix(f.URI, "data:") {
			size += len(f.URI)
		}
		count(f.Mention)
	}
	for _, r := range slices.Concat(p.Agents, p.Skills) {
		count(r.Mention)
	}
	return checkSize("the text of the prompt's names, descriptions and mentions", size, maxLabelBytes)
}

func checkDelivery(d session.Delivery) error {
	if d != session.Steer && d != session.Queue {
		return fmt.Errorf("%w: the delivery is %.100q, not %q or %q", session.ErrInvalid, d, session.Steer, session.Queue)
	}
	return nil
}

type promptOp struct {
	op.Prompt
	// Started says that the command's start is journaled, so it may have effects.
	Started bool
	// From is the id of the session's own command, if that sends the prompt.
	From string
	// Switch is what the command selects, once the prompt is Prepared.
	Switch   lifecycle.Switch
	Prepared bool
}

func (o promptOp) perform(c *coordinator, r *request) {
	if sender := c.runningCommand(o.From); sender != nil && sender.asked {
		r.finish(nil, op.ErrNotAdmitted)
		return
	}
	if !o.Fresh && !o.Prepared && c.awaitFirstTry(o, r) {
		return
	}
	// An append in doubt may be this very prompt's first try.
	err := c.flush()
	var prior *store.Found[session.Admitted]
	if err == nil && !o.Fresh {
		prior, err = c.host.priorAdmission(c.owner.Session, o.Item)
	}
	ran := false
	if err == nil && o.Command != "" && !o.Prepared {
		ran, err = c.host.priorRun(c.owner.Session, o, prior)
	}
	switch {
	case err != nil || ran:
		r.finish(op.Admitted{}, err)
	case prior != nil:
		if err := c.command(lifecycle.Admit{Admitted: o.Admitted, Prior: prior.Data.Digest}); err != nil {
			r.finish(nil, err)
			return
		}
		item, err := c.host.item(c.state, &prior.Data, prior.Time)
		r.finish(op.Admitted{Item: item}, err)
	case !o.Prepared && (o.needsPreparing() || store.Bulky(o.Input) || o.mayBeHooked(c) || c.host.prepare != nil):
		c.prepare(&pendingPrompt{op: o, request: r})
	default:
		if err := c.command(lifecycle.Admit{Admitted: o.Admitted, Switch: o.Switch}); err != nil {
			r.finish(nil, err)
			return
		}
		item, err := c.host.item(c.state, &o.Admitted, c.state.Last)
		r.finish(op.Admitted{Item: item}, err)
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
