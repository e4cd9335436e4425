package family

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// Answer settles an approval or a question of a session, or of one of its subagents.
func (f *Family) Answer(ctx context.Context, id, requestID string, answer session.Answer) error {
	if err := f.checkOpen(); err != nil {
		return err
	}
	settle := op.Answer{Request: requestID, Answer: answer}
	_, err := op.Ask(ctx, f.Sessions, id, settle)
	if !errors.Is(err, session.ErrNoEntry) {
		return err
	}
	request, _, findErr := f.Request(ctx, id, requestID)
	if findErr != nil {
		return err // No subagent is known to have it either.
	}
	_, err = op.Ask(ctx, f.Sessions, request.Session, settle)
	return err
}

// SaveApprovals remembers the patterns of an approval that was answered with "always", for the
// session's user and project.
func (f *Family) SaveApprovals(of session.Setup, r *session.Request) error {
	var approvals []session.Approval
	for _, pattern := range r.Save {
		approvals = append(approvals, session.Approval{
			ID:       ids.New("psv_"),
			User:     of.User,
			Project:  of.Project,
			Action:   r.Action,
			Resource: pattern,
			Created:  f.now(),
		})
	}
	return f.Approvals.Add(approvals)
}

// Request finds an approval or a question: one of the session's own, with its answer if it
// has one, or an open one of a subagent.
func (f *Family) Request(ctx context.Context, id, requestID string) (session.Request, *session.Answer, error) {
	view, err := f.Reader.View(ctx, id)
	if err != nil {
		return session.Request{}, nil, err
	}
	own, answer, err := f.Store.Request(id, requestID)
	if err != nil {
		return session.Request{}, nil, err
	}
	if own != nil {
		return *own, answer, nil
	}
	open, err := f.Reader.RequestsUnder(ctx, view.State)
	if err != nil {
		return session.Request{}, nil, err
	}
	for _, r := range open {
		if r.ID == requestID {
			return r, nil, nil
		}
	}
	return session.Request{}, nil, op.NoEntry("request", requestID)
}

// RequestsIn returns the open approvals and questions of the sessions in a directory, or of
// all sessions if it is empty, oldest first. It reads their journals, and asks none of their owners.
func (f *Family) RequestsIn(ctx context.Context, directory string) ([]session.Request, error) {
	notes, err := f.Reader.Notes(ctx)
	if err != nil {
		return nil, err
	}
	var requests []session.Request
	for id, note := range notes {
		elsewhere := directory != "" && note.Asking != filepath.Clean(directory)
		if note.Asking == "" || elsewhere {
			continue
		}
		open, err := f.Store.OpenRequests(id)
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return nil, err
		}
		requests = append(requests, open...)
	}
	// Ids sort by time, after a prefix that is as long for a question as for an approval.
	const prefix = len("per_")
	slices.SortFunc(requests, func(a, b session.Request) int { return cmp.Compare(a.ID[prefix:], b.ID[prefix:]) })
	return requests, nil
}
