package actors

import (
	"bytes"
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// NewSession describes a session to create. Every field is optional.
type NewSession = session.NewSession

// Create makes a session. It refuses an unknown directory, agent or model.
func (h *Host) Create(ctx context.Context, n NewSession) (session.Info, error) {
	if err := h.Ready(); err != nil {
		return session.Info{}, err
	}
	id := cmp.Or(n.ID, ids.NewSession())
	setup := session.Setup{
		Parent:    n.Parent,
		Directory: n.Directory,
		Title:     n.Title,
		Agent:     n.Agent,
		Model:     n.Model,
		Metadata:  bytes.Clone(n.Metadata),
		Rules:     slices.Clone(n.Rules),
	}
	if err := op.CheckSetup(id, setup); err != nil {
		return session.Info{}, err
	}
	if err := h.parts.Family.Locate(ctx, &setup); err != nil {
		return session.Info{}, err
	}
	if err := op.CheckModel(ctx, h.parts.Accounts.Of(setup.User), n.Model); err != nil {
		return session.Info{}, err
	}
	if err := h.parts.Offer.At(setup.User, setup.Directory).CheckAgent(ctx, n.Agent); err != nil {
		return session.Info{}, err
	}
	if err := h.parts.Quotas.Check(ctx, setup.User); err != nil {
		return session.Info{}, err
	}
	return h.parts.Family.Create(ctx, id, setup)
}

// Fork makes a new session with a copy of the messages before the given one, or
// of all finished ones if it is empty. The fork works in the same directory, and shares nothing else.
func (h *Host) Fork(ctx context.Context, id, before string) (session.Info, error) {
	return h.parts.Seeder.Fork(ctx, id, before, false)
}

// ForkWithFiles is [Host.Fork] for a session in a managed workspace. The fork gets a
// workspace of its own, with the files as they were at that step.
func (h *Host) ForkWithFiles(ctx context.Context, id, before string) (session.Info, error) {
	return h.parts.Seeder.Fork(ctx, id, before, true)
}

// Import makes a session from a transcript, whole or not at all. The id must be
// free, or that of a deleted session. An agent or a model that this host lacks is
// kept, and fails the next turn unless [Host.Switch] replaces it.
func (h *Host) Import(ctx context.Context, info session.Info, messages []session.Message) (session.Info, error) {
	return h.ImportFrom(ctx, info, func(yield func(session.Message, error) bool) {
		for _, m := range messages {
			if !yield(m, nil) {
				return
			}
		}
	})
}

// ImportFrom is [Host.Import] for a transcript that is too large for memory. It holds
// only a few messages at a time. An error from messages undoes the import.
func (h *Host) ImportFrom(
	ctx context.Context, info session.Info, messages iter.Seq2[session.Message, error],
) (session.Info, error) {
	if err := op.CheckImport(info); err != nil {
		return session.Info{}, err
	}
	info.Depth = 0
	if err := h.parts.Family.Locate(ctx, &info.Setup); err != nil {
		return session.Info{}, err
	}
	return h.parts.Seeder.Import(ctx, info, messages)
}

// Delete cancels all of a session's work, waits for it to end, and erases the
// session with its children. Once it has begun it finishes, even if ctx ends or
// the host crashes.
func (h *Host) Delete(ctx context.Context, id string) error {
	return h.parts.Family.Delete(ctx, id)
}
