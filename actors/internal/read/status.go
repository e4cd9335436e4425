package read

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// Status returns where a session stands, why, and what a person can do next.
func (r *Reader) Status(ctx context.Context, id string) (session.Status, error) {
	v, err := r.View(ctx, id)
	if err != nil {
		return session.Status{}, err
	}
	requests, err := r.RequestsUnder(ctx, v.State)
	if err != nil {
		return session.Status{}, err
	}
	status := explain.Status(v.State, v.Stuck, requests)
	status.Node = v.Node
	status.Total, err = r.Total(ctx, status.Info)
	if err != nil {
		return session.Status{}, err
	}
	if status.State == session.Waiting {
		status.Paused, err = r.pauseUnder(ctx, v.State)
		if err != nil {
			return session.Status{}, err
		}
	}
	switch {
	case len(requests) > 0: // A person has to answer first.
	case status.Paused != nil:
		status.Reason, status.Next = explain.Pause(status.Paused)
	case status.State.Busy():
		r.explainStall(v, &status)
	}
	return status, nil
}

// explainStall adds to a busy session's status what keeps its work from going on, if anything does.
func (r *Reader) explainStall(v op.View, status *session.Status) {
	directory := v.State.Info.Directory
	switch {
	case workspace.Hung(directory):
		status.Reason = "The directory " + directory + " does not answer. " + status.Reason
		status.Next = "Check its mount. The work goes on by itself once that answers."
	case v.NoWorkspace && workspace.ManagedID(directory) != "":
		status.State = session.Waiting
		status.Reason = "Its workspace is still on a node that is draining or does not answer."
		status.Next = "The turn goes on by itself once that node's tools have ended, or its lease has."
	case v.NoWorkspace:
		status.State = session.Waiting
		status.Reason = "No node that takes sessions has the directory " + directory + "."
		status.Next = "Mount it on a node, or start a node that has it. The turn then goes on by itself."
	case r.passive:
		status.Reason = "No host is running. When the last one stopped: " + status.Reason
		status.Next = "Start one with `troupe serve`, which recovers the session."
	}
}

// RequestsUnder returns the open approvals and questions of a session and of all its
// subagents. The limit on the depth of subagents bounds the recursion.
func (r *Reader) RequestsUnder(ctx context.Context, state *lifecycle.State) ([]session.Request, error) {
	requests := state.Requests()
	for _, child := range state.Dependents(true) {
		v, err := r.View(ctx, child)
		if errors.Is(err, session.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		more, err := r.RequestsUnder(ctx, v.State)
		if err != nil {
			return nil, err
		}
		requests = append(requests, more...)
	}
	return requests, nil
}

// pauseUnder returns the budget pause of a session or of a subagent that it waits for, or nil.
func (r *Reader) pauseUnder(ctx context.Context, state *lifecycle.State) (*session.Paused, error) {
	if paused := state.Paused(); paused != nil {
		return new(*paused), nil // The state is shared, so the caller gets a copy.
	}
	for _, child := range state.Dependents(false) {
		v, err := r.View(ctx, child)
		if errors.Is(err, session.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		paused, err := r.pauseUnder(ctx, v.State)
		if paused != nil || err != nil {
			return paused, err
		}
	}
	return nil, nil
}
