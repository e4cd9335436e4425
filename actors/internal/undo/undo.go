// Package undo shows and reverts what a session's steps have done to a workspace.
//
// It guarantees that a change is counted only if no other session can have made it, and
// that a write or an edit accounts for its one file only. What it cannot count, it names:
// as unclear, or as something that a revert cannot put back. A revert is journaled before
// any file is touched, and it never overwrites a file that someone else has changed.
package undo

import (
	"context"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// Service makes diffs and reverts. Every field is required. It is safe for concurrent use.
type Service struct {
	Sessions  op.Sessions
	Store     *store.Store
	Reader    *read.Reader
	Snapshots *snapshot.Store
	Offer     *directory.Offer
	Log       *zap.Logger
	// Ready returns why the host takes no new work, or nil.
	Ready func() error
	// Secrets returns what is kept out of a user's patches.
	Secrets func(owner string) *secret.List
}

func (s *Service) state(ctx context.Context, id string) (*lifecycle.State, error) {
	view, err := s.Reader.View(ctx, id)
	return view.State, err
}
