package actors

import (
	"context"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// Answer settles an approval or a question. [Host.Status] lists the open ones. A
// subagent's can be answered through any of its ancestors.
func (h *Host) Answer(ctx context.Context, id, request string, a session.Answer) error {
	size := len(a.Feedback)
	for _, choice := range slices.Concat(a.Choices...) {
		size += len(choice)
	}
	if err := op.CheckSize("the answer", size, h.parts.Config.Limits.ToolOutputBytes); err != nil {
		return err
	}
	return h.parts.Family.Answer(ctx, id, request, a)
}

// Request returns one of a session's approvals or questions, with its answer if it has one.
func (h *Host) Request(ctx context.Context, id, request string) (session.Request, *session.Answer, error) {
	return h.parts.Family.Request(ctx, id, request)
}

// Requests returns the open approvals and questions of the sessions in a directory, or
// of all sessions if it is empty, oldest first. It wakes none of them.
func (h *Host) Requests(ctx context.Context, directory string) ([]session.Request, error) {
	return h.parts.Family.RequestsIn(ctx, directory)
}

// Approvals returns a project's saved approvals, or all of them if it is empty.
func (h *Host) Approvals(ctx context.Context, project string) ([]session.Approval, error) {
	return h.parts.Approvals.Seen(identity.From(ctx), project)
}

// RemoveApproval deletes a saved approval, if it exists.
func (h *Host) RemoveApproval(ctx context.Context, id string) error {
	return h.parts.Approvals.Remove(identity.From(ctx), id)
}

// Attention returns the sessions and plugins that need a person. Its cost does not depend
// on how many sessions are idle. A session whose owner does not answer in time is only counted.
func (h *Host) Attention(ctx context.Context) (session.Attention, error) {
	attention, err := h.parts.Family.Attention(ctx)
	attention.Plugins = h.parts.Offer.Plugins.Failed(identity.From(ctx), h.parts.Cluster.Membership.Address())
	return attention, err
}
