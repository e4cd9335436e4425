package undo

import (
	"context"
	"fmt"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/workspace"
)

// CopyFiles makes a managed workspace with a session's files as they were before the event at
// end. It returns the session's place in that, and a function that deletes it again.
func (s *Service) CopyFiles(ctx context.Context, state *lifecycle.State, end uint64) (session.Location, func(), error) {
	info := state.Info
	checkout, err := s.Offer.Of(&info).Open(ctx)
	if err != nil {
		return session.Location{}, nil, err
	}
	if checkout == nil {
		const format = "%w: only a session in a managed workspace can be forked with its files, and %s is a plain directory"
		return session.Location{}, nil, fmt.Errorf(format, session.ErrInvalid, info.Directory)
	}
	defer checkout.Release()
	snapshot, err := s.snapshotAt(ctx, state, end, checkout.Root)
	if err != nil {
		return session.Location{}, nil, err
	}
	copied, err := s.Offer.Workspaces.Copy(ctx, checkout.ID, snapshot, ids.New(workspace.ManagedPrefix))
	if err != nil {
		return session.Location{}, nil, err
	}
	discard := func() {
		if err := s.Offer.Workspaces.Delete(context.WithoutCancel(ctx), copied.ID, true); err != nil {
			s.Log.Warn("cannot delete the workspace of a fork that has failed", zap.String("workspace", copied.ID), zap.Error(err))
		}
	}
	at, _ := workspace.ManagedLocation(filepath.Join(copied.Directory, info.Subpath))
	return session.Location{Directory: at.Directory, Project: at.Project, Subpath: at.Subpath}, discard, nil
}

// snapshotAt returns the snapshot of root that is closest to the event at end, or "" for the
// files as they are now.
func (s *Service) snapshotAt(ctx context.Context, state *lifecycle.State, end uint64, root string) (string, error) {
	if step := state.Step(); step != nil {
		end = min(end, step.Seq) // A fork lacks the step that is under way.
	}
	if end == state.Next {
		return "", nil
	}
	here := func(s *session.Snapshot) bool { return s != nil && workspace.SameDirectory(s.Root, root) }
	last, err := s.Store.Last(state, session.AssistantMessage, end)
	if err != nil {
		return "", err
	}
	if last != nil && here(last.Snapshot) && last.Snapshot.End != "" {
		return last.Snapshot.End, nil
	}
	// Otherwise the files are as the first of the later steps has found them, a subagent's too.
	later := collector{service: s}
	if err := later.addSession(ctx, state, messageRange{from: end}); err != nil {
		return "", err
	}
	var first *Step
	for i, step := range later.steps {
		if here(step.snapshot) && step.snapshot.Start != "" && (first == nil || step.firstTaken() < first.firstTaken()) {
			first = &later.steps[i]
		}
	}
	if first == nil {
		return "", nil
	}
	return first.snapshot.Start, nil
}

// firstTaken returns about when a step has taken its first snapshot.
func (s Step) firstTaken() session.Millis {
	if spans := s.snapshot.Spans; len(spans) > 0 {
		return spans[0].Began
	}
	return s.streamed
}
