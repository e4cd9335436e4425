package actors

import (
	"context"
	"time"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// Prompt is an input for a session. Most need only a Text.
type Prompt = session.Prompt

// Prompt admits an input, and returns once that is on disk. It does not wait for
// the turn: [Host.Wait] does, and [Host.StartTurn] follows it. An overloaded host delays
// new prompts, and refuses them with [session.ErrLimit] when too many wait.
func (h *Host) Prompt(ctx context.Context, id string, p Prompt) (session.Item, error) {
	item, err := h.prompt(ctx, id, p)
	if err != nil {
		return session.Item{}, err
	}
	item.Input, err = h.parts.Store.LoadBlobs(item.Input)
	return item, err
}

// prompt is Prompt, but leaves the item's blobs unread.
func (h *Host) prompt(ctx context.Context, id string, p Prompt) (_ session.Item, err error) {
	start := time.Now()
	defer func() {
		for _, o := range h.parts.Services.Observers {
			o.Prompted(time.Since(start), err)
		}
	}()
	if err := h.Ready(); err != nil {
		return session.Item{}, err
	}
	request, err := op.NewPrompt(p, h.parts.Config.Limits.RequestBytes)
	if err != nil {
		return session.Item{}, err
	}
	if err := h.parts.Workspaces.Check(h.parts.Store.DirectoryOf(id)); err != nil {
		return session.Item{}, err
	}
	// A member can prompt only their own sessions. An admin's prompt is admitted, and its turn pauses.
	if caller := identity.From(ctx); caller.Member() {
		if err := h.parts.Quotas.Check(ctx, caller.User); err != nil {
			return session.Item{}, err
		}
	}
	request.Gated = true
	admitted, err := op.Ask(ctx, h.parts.Sessions, id, request)
	return admitted.Item, err
}
