package actors

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// Answer settles a request for a permission or a question. [Host.Status] lists the
// open ones, which for a subagent can be answered through any of its ancestors.
func (h *Host) Answer(ctx context.Context, id, request string, a session.Answer) error {
	size := len(a.Feedback)
	for _, choice := range slices.Concat(a.Choices...) {
		size += len(choice)
	}
	if err := checkSize("the answer", size, h.config.Limits.ToolOutputBytes); err != nil {
		return err
	}
	if h.closed() {
		return op.ErrClosing
	}
	_, err := op.Ask(ctx, h.sessions, id, op.Answer{Request: request, Answer: a})
	if errors.Is(err, session.ErrNoEntry) {
		if r, _, lookErr := h.Request(ctx, id, request); lookErr == nil {
			_, err = op.Ask(ctx, h.sessions, r.Session, op.Answer{Request: request, Answer: a})
		}
	}
	return err
}

type answerOp lifecycle.Answer

func (o answerOp) perform(c *coordinator, r *request) {
	if err := c.flush(); err != nil {
		r.finish(nil, err)
		return
	}
	request, _, err := c.host.store.Request(c.owner.Session, o.Request)
	o.Known, o.Unjournaled = request != nil, c.running(func(r *runner) bool { return r.kind == titling })
	if err == nil {
		_, err = c.decide(lifecycle.Answer(o)) // An answer that is refused saves nothing.
	}
	if err == nil && o.Answer.Decision == session.Always {
		// Saved first, so that the session's next call already finds it.
		err = c.host.saveApprovals(c.state.Info.Project, request)
	}
	if err == nil {
		err = c.command(lifecycle.Answer(o))
	}
	r.finish(nil, err)
}

func (h *Host) saveApprovals(project string, r *session.Request) error {
	var approvals []session.Approval
	for _, pattern := range r.Save {
		approvals = append(approvals, session.Approval{
			ID: ids.New("psv_"), Project: project, Action: r.Action, Resource: pattern, Created: h.now(),
		})
	}
	return h.approvals.Add(approvals)
}

// Request returns one of a session's requests, with its answer if it has one.
func (h *Host) Request(ctx context.Context, id, request string) (session.Request, *session.Answer, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Request{}, nil, err
	}
	own, answer, err := h.store.Request(id, request)
	if own != nil || err != nil {
		return *cmp.Or(own, &session.Request{}), answer, err
	}
	open, err := h.requestsUnder(ctx, v.State)
	if i := slices.IndexFunc(open, func(r session.Request) bool { return r.ID == request }); i >= 0 {
		return open[i], nil, nil
	}
	return session.Request{}, nil, cmp.Or(err, noEntry("request", request))
}

// requestsUnder returns the open requests of a session and of the subagents that
// work for it. The limit on their depth bounds the recursion.
func (h *Host) requestsUnder(ctx context.Context, state *lifecycle.State) ([]session.Request, error) {
	requests := state.Requests()
	for _, child := range state.Dependents(true) {
		v, err := h.view(ctx, child)
		if errors.Is(err, session.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		more, err := h.requestsUnder(ctx, v.State)
		if err != nil {
			return nil, err
		}
		requests = append(requests, more...)
	}
	return requests, nil
}

// Requests returns the open requests of the sessions in a directory, or of all
// sessions if it is empty, oldest first. It reads their journals, and waits for none
// of their owners.
func (h *Host) Requests(_ context.Context, directory string) ([]session.Request, error) {
	notes, err := h.store.Notes()
	if err != nil {
		return nil, err
	}
	var requests []session.Request
	for id, note := range notes {
		if note.Asking == "" || directory != "" && note.Asking != filepath.Clean(directory) {
			continue
		}
		open, err := h.store.OpenRequests(id)
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return nil, err
		}
		requests = append(requests, open...)
	}
	slices.SortFunc(requests, func(a, b session.Request) int { return cmp.Compare(a.ID[len("per_"):], b.ID[len("per_"):]) })
	return requests, nil
}

// Approvals returns a project's saved approvals, or all of them if it is empty.
func (h *Host) Approvals(_ context.Context, project string) ([]session.Approval, error) {
	return h.approvals.List(project)
}

// RemoveApproval deletes a saved approval, if it exists.
func (h *Host) RemoveApproval(_ context.Context, id string) error { return h.approvals.Remove(id) }
