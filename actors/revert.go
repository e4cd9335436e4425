package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// A staged revert is part of a session's listing, so what it shows stays small.
const (
	revertPatchBytes = 32 << 10
	revertNameBytes  = 16 << 10
	maxNamedFiles    = 50
)

// StageRevert undoes a message and all that follow it, until the next prompt makes
// that final or [Host.ClearRevert] takes it back. With files, it also puts back
// the files that those steps changed, and no others. If someone else has changed one
// of them, or may have, it refuses and names them. What it cannot put back is in
// [session.Revert.Unrestored].
func (h *Host) StageRevert(ctx context.Context, id, message string, files bool) (session.Revert, error) {
	state, err := h.quiet(ctx, id)
	if err != nil {
		return session.Revert{}, err
	}
	m, err := h.streaming().Message(ctx, id, message)
	if err != nil {
		return session.Revert{}, err
	}
	began := session.RevertBegan{Revert: &session.Revert{Message: message}, Seq: m.Seq}
	if files {
		if err := h.planUndo(ctx, state, &began); err != nil {
			return session.Revert{}, err
		}
	}
	return *began.Revert, h.revert(ctx, state, began)
}

// ClearRevert takes a staged revert back, with its changes to files.
func (h *Host) ClearRevert(ctx context.Context, id string) error {
	state, err := h.quiet(ctx, id)
	if err != nil || state.Staged == nil {
		return err
	}
	return h.revert(ctx, state, session.RevertBegan{})
}

// CommitRevert makes a staged revert final.
func (h *Host) CommitRevert(ctx context.Context, id string) error {
	return h.command(ctx, id, lifecycle.CommitRevert{})
}

func (h *Host) quiet(ctx context.Context, id string) (*lifecycle.State, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return nil, err
	}
	if len(v.State.Children) > 0 {
		return nil, fmt.Errorf("%w: subagents of %s are still at work", session.ErrBusy, id)
	}
	return v.State, v.State.Quiet()
}

func (h *Host) planUndo(ctx context.Context, state *lifecycle.State, began *session.RevertBegan) error {
	root, w, err := h.workOf(ctx, state, began.Seq, func(session.Message) bool { return false })
	if err != nil {
		return err
	}
	if w.CutShort != "" {
		return fmt.Errorf("%w: nothing was reverted, because a call of %s was cut short and its changes to files are not known; "+
			"revert without files instead", session.ErrConflict, w.CutShort)
	}
	if len(w.Unclear) > 0 {
		return fmt.Errorf("%w: nothing was reverted, because another session was at work at the same time and may have changed %s; "+
			"revert without files instead", session.ErrConflict, nameFiles(w.Unclear))
	}
	if files := w.Interleaved(); len(files) > 0 {
		return changedSince(files)
	}
	began.Root = root
	for _, change := range w.Changes() {
		began.Undone = append(began.Undone, reversed(change))
	}
	began.Revert.Unrestored = abridge(w.Unrestored())
	diffs, err := h.diff(ctx, root, began.Undone, defaultContextLines, revertPatchBytes)
	room := revertNameBytes
	for _, d := range diffs {
		if room -= len(d.File) + 80; room >= 0 { // with the JSON around it
			began.Revert.Files = append(began.Revert.Files, d)
		} else {
			began.Revert.Unlisted++
		}
	}
	return err
}

// abridge keeps a list within maxNamedFiles and revertNameBytes.
func abridge(list []session.Unrestored) []session.Unrestored {
	room := revertNameBytes
	for i, u := range list {
		room -= len(u.Name) + len(u.Reason)
		if i == maxNamedFiles || room < 0 {
			return append(list[:i], session.Unrestored{Name: fmt.Sprintf("%d more", len(list)-i), Reason: "the list is cut short"})
		}
	}
	return list
}

func reversed(c session.FileChange) session.FileChange {
	return session.FileChange{File: c.File, From: c.To, To: c.From}
}

// revert goes from what is staged now straight to what began stages.
func (h *Host) revert(ctx context.Context, state *lifecycle.State, began session.RevertBegan) error {
	changes := map[string]session.FileChange{}
	if staged := state.Staged; staged != nil && len(staged.Undone) > 0 {
		began.Root = staged.Root
		for _, c := range staged.Undone {
			changes[c.File] = reversed(c)
		}
	}
	for _, c := range began.Undone {
		if redo, staged := changes[c.File]; staged {
			c.From = redo.From
		}
		changes[c.File] = c
	}
	for _, file := range slices.Sorted(maps.Keys(changes)) {
		began.Changes = append(began.Changes, changes[file])
	}
	if len(began.Changes) > 0 {
		began.RealRoot = followLinks(began.Root)
	}
	if err := h.Ready(); err != nil {
		return err
	}
	_, err := op.Ask(ctx, h.sessions, state.Info.ID, op.Revert{RevertBegan: began, Basis: state})
	return err
}

func changedSince(files []string) error {
	return fmt.Errorf("%w: nothing was reverted, because someone else has changed %s", session.ErrConflict, nameFiles(files))
}

func nameFiles(files []string) string {
	slices.Sort(files)
	files = slices.Compact(files)
	names := strings.Join(files[:min(len(files), maxNamedFiles)], ", ")
	if len(files) > maxNamedFiles {
		names += fmt.Sprintf(" and %d more", len(files)-maxNamedFiles)
	}
	return names
}

type revertOp lifecycle.BeginRevert

func (o revertOp) perform(c *coordinator, r *request) {
	if err := c.command(lifecycle.BeginRevert(o)); err != nil {
		r.finish(nil, err)
		return
	}
	c.reverter = r
}

// restoreFiles is never stopped: half a revert is worse than a whole one.
func (c *coordinator) restoreFiles(e lifecycle.RestoreFiles) {
	s := c.scene()
	c.spawn(&runner{kind: restoring}, func(ctx context.Context) any {
		if err := s.host.store.Check(s.owner); err != nil || len(e.Changes) == 0 {
			return err
		}
		changes := make([]snapshot.Change, len(e.Changes))
		for i, change := range e.Changes {
			changes[i] = snapshot.Change(change)
		}
		err := s.host.snapshots.Restore(context.WithoutCancel(ctx), e.Root, changes)
		if conflict, ok := errors.AsType[*snapshot.ConflictError](err); ok {
			return changedSince(conflict.Files)
		}
		return err
	})
}

func (c *coordinator) filesRestored(report any) {
	err, _ := report.(error)
	if cause, ok := report.(lost); ok {
		err = errors.New(string(cause))
	}
	var restored lifecycle.FilesRestored
	if err != nil {
		restored.Failure = &session.Failure{Type: session.FailureWorkspace, Message: err.Error()}
	}
	if c.report(restored); err == nil && c.state.Reverting != nil {
		err = fmt.Errorf("%w: the revert will be finished once the journal takes it", session.ErrUnavailable)
	}
	c.reverter.finish(nil, err)
	c.reverter = nil
}
