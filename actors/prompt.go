package actors

import (
	"context"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// Prompt is an input for a session. Most need only a Text.
type Prompt = session.Prompt

// Prompt admits an input, and returns once that is on disk. It does not wait for
// the turn; [Host.Wait] does. An overloaded host makes it wait its turn, and beyond
// a bound refuses it with [session.ErrLimit].
func (h *Host) Prompt(ctx context.Context, id string, p Prompt) (session.Item, error) {
	item, err := h.prompt(ctx, id, p)
	if err != nil {
		return session.Item{}, err
	}
	item.Input, err = h.store.LoadBlobs(item.Input)
	return item, err
}

// prompt is Prompt, but leaves the item's blobs unread.
func (h *Host) prompt(ctx context.Context, id string, p Prompt) (_ session.Item, err error) {
	defer func(start time.Time) { h.monitor.prompted(start, err) }(time.Now())
	if err := h.Ready(); err != nil {
		return session.Item{}, err
	}
	request, err := op.NewPrompt(p, h.config.Limits.RequestBytes)
	if err != nil {
		return session.Item{}, err
	}
	request.Gated = true
	admitted, err := op.Ask(ctx, h.sessions, id, request)
	return admitted.Item, err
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
		prior, err = c.host.store.PriorAdmission(c.owner.Session, o.Item)
	}
	ran := false
	if err == nil && o.Command != "" && !o.Prepared {
		ran, err = c.host.store.PriorRun(c.owner.Session, &o.Admitted, o.Command, prior)
	}
	switch {
	case err != nil || ran:
		r.finish(op.Admitted{}, err)
	case prior != nil:
		if err := c.command(lifecycle.Admit{Admitted: o.Admitted, Prior: prior.Data.Digest}); err != nil {
			r.finish(nil, err)
			return
		}
		item, err := c.host.store.Item(c.state, &prior.Data, prior.Time)
		r.finish(op.Admitted{Item: item}, err)
	case !o.Prepared && c.host.agent.NeedsPreparing(&c.state.Info, o.Prompt):
		c.prepare(&pendingPrompt{op: o, request: r})
	default:
		if err := c.command(lifecycle.Admit{Admitted: o.Admitted, Switch: o.Switch}); err != nil {
			r.finish(nil, err)
			return
		}
		item, err := c.host.store.Item(c.state, &o.Admitted, c.state.Last)
		r.finish(op.Admitted{Item: item}, err)
	}
}
