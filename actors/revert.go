package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// DiffQuery selects turns, by the ids of messages in them.
type DiffQuery = session.DiffQuery

// Diff returns what the steps of some turns have changed in the workspace. It leaves
// out a change that another session may have made. A file that someone else has
// changed between two of the calls appears once for each side of that.
func (h *Host) Diff(ctx context.Context, id string, q DiffQuery) ([]session.FileDiff, error) {
	return h.parts.Undo.Diff(ctx, id, q)
}

// Changes returns what a session and its subagents have changed, over all turns. With
// patches, it is a patch that "git apply" takes. What it cannot include, it names.
func (h *Host) Changes(ctx context.Context, id string, patches bool) (session.Changes, error) {
	return h.parts.Undo.Changes(ctx, id, patches)
}

// StageRevert undoes a message and all that follow it, until the next prompt makes
// that final or [Host.ClearRevert] takes it back. With files, it also puts back
// the files that those steps changed, and no others. If someone else has changed one
// of them, or may have, it refuses and names them. What it cannot put back is in
// [session.Revert.Unrestored].
func (h *Host) StageRevert(ctx context.Context, id, message string, files bool) (session.Revert, error) {
	return h.parts.Undo.Stage(ctx, id, message, files)
}

// ClearRevert takes a staged revert back, with its changes to files.
func (h *Host) ClearRevert(ctx context.Context, id string) error {
	return h.parts.Undo.Clear(ctx, id)
}

// CommitRevert makes a staged revert final.
func (h *Host) CommitRevert(ctx context.Context, id string) error {
	return h.command(ctx, id, lifecycle.CommitRevert{})
}
