package undo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// A staged revert is stored in the session lists, so what it shows must stay small.
const (
	maxRevertPatchBytes = 32 << 10
	maxRevertNameBytes  = 16 << 10
	// MaxNamedFiles bounds the files that an error or a list of unrestored changes names.
	MaxNamedFiles = 50
	// fileEntryBytes is about the size of the JSON around a listed file's name.
	fileEntryBytes = 80
)

// Stage undoes a message and all that follow it, until the revert is committed or cleared.
// With files, it also puts back the files that those steps have changed.
func (s *Service) Stage(ctx context.Context, id, message string, files bool) (session.Revert, error) {
	state, err := s.idleState(ctx, id)
	if err != nil {
		return session.Revert{}, err
	}
	m, err := s.Reader.Message(ctx, id, message)
	if err != nil {
		return session.Revert{}, err
	}
	plan := session.RevertBegan{Revert: &session.Revert{Message: message}, Seq: m.Seq}
	if files {
		if err := s.planFiles(ctx, state, &plan); err != nil {
			return session.Revert{}, err
		}
	}
	return *plan.Revert, s.begin(ctx, state, plan)
}

// Clear takes a staged revert back, with its changes to files.
func (s *Service) Clear(ctx context.Context, id string) error {
	state, err := s.idleState(ctx, id)
	if err != nil || state.Staged == nil {
		return err
	}
	return s.begin(ctx, state, session.RevertBegan{})
}

// idleState returns a session's state, or an error if the session or a subagent of it is at work.
func (s *Service) idleState(ctx context.Context, id string) (*lifecycle.State, error) {
	state, err := s.state(ctx, id)
	if err != nil {
		return nil, err
	}
	if len(state.Children) > 0 {
		return nil, fmt.Errorf("%w: subagents of %s are still at work", session.ErrBusy, id)
	}
	return state, state.Quiet()
}

// planFiles adds to plan the files that it is to put back.
func (s *Service) planFiles(ctx context.Context, state *lifecycle.State, plan *session.RevertBegan) error {
	checkout, err := s.Offer.Of(&state.Info).Open(ctx)
	if err != nil {
		return err
	}
	defer checkout.Release()
	root, work, err := s.workOf(ctx, state, messageRange{from: plan.Seq})
	if err != nil {
		return err
	}
	if err := checkRevertible(work); err != nil {
		return err
	}
	plan.Root = s.Offer.Show(root)
	for _, change := range work.Changes() {
		plan.Undone = append(plan.Undone, reversed(change))
	}
	plan.Revert.Unrestored = shorten(work.Unrestored())

	diffs, err := s.patches(ctx, state.Info.User, root, plan.Undone, defaultContextLines, maxRevertPatchBytes)
	if err != nil {
		return err
	}
	room := maxRevertNameBytes
	for _, d := range diffs {
		room -= len(d.File) + fileEntryBytes
		if room >= 0 {
			plan.Revert.Files = append(plan.Revert.Files, d)
		} else {
			plan.Revert.Unlisted++
		}
	}
	return nil
}

// checkRevertible refuses work that cannot be told apart from someone else's.
func checkRevertible(work *Work) error {
	if work.CutShort != "" {
		return fmt.Errorf("%w: nothing was reverted, because a call of %s was cut short and its changes to files "+
			"are not known; revert without files instead", session.ErrConflict, work.CutShort)
	}
	if len(work.Unclear) > 0 {
		return fmt.Errorf("%w: nothing was reverted, because another session was at work at the same time and "+
			"may have changed %s; revert without files instead", session.ErrConflict, listFiles(work.Unclear))
	}
	if files := work.Interleaved(); len(files) > 0 {
		return changedByOthers(files)
	}
	return nil
}

// shorten keeps a list within MaxNamedFiles and maxRevertNameBytes.
func shorten(list []session.Unrestored) []session.Unrestored {
	room := maxRevertNameBytes
	for i, u := range list {
		room -= len(u.Name) + len(u.Reason)
		if i == MaxNamedFiles || room < 0 {
			rest := session.Unrestored{Name: fmt.Sprintf("%d more", len(list)-i), Reason: "the list is cut short"}
			return append(list[:i], rest)
		}
	}
	return list
}

func reversed(c session.FileChange) session.FileChange {
	return session.FileChange{File: c.File, From: c.To, To: c.From}
}

// begin has the session journal plan, and returns once its files are restored. If another
// revert is staged, each file goes from that one's content straight to plan's.
func (s *Service) begin(ctx context.Context, state *lifecycle.State, plan session.RevertBegan) error {
	changes := map[string]session.FileChange{}
	if staged := state.Staged; staged != nil && len(staged.Undone) > 0 {
		plan.Root = staged.Root
		for _, c := range staged.Undone {
			changes[c.File] = reversed(c)
		}
	}
	for _, c := range plan.Undone {
		if redo, staged := changes[c.File]; staged {
			c.From = redo.From
		}
		changes[c.File] = c
	}
	for _, file := range slices.Sorted(maps.Keys(changes)) {
		plan.Changes = append(plan.Changes, changes[file])
	}
	if len(plan.Changes) > 0 {
		place := s.Offer.At(state.Info.User, plan.Root)
		checkout, err := place.Open(ctx)
		if err != nil {
			return err
		}
		defer checkout.Release()
		plan.RealRoot = workspace.FollowLinks(place.Directory())
	}
	if err := s.Ready(); err != nil {
		return err
	}
	_, err := op.Ask(ctx, s.Sessions, state.Info.ID, op.Revert{RevertBegan: plan, Basis: state})
	return err
}

// RestoreFiles carries out a journaled revert, with its checkpoint in a managed workspace. It
// ignores the end of ctx, because half a revert is worse than a whole one.
func (s *Service) RestoreFiles(ctx context.Context, owner store.Owner, user string, effect lifecycle.RestoreFiles) error {
	if err := s.Store.Check(owner); err != nil {
		return err
	}
	if len(effect.Changes) == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	place := s.Offer.At(user, effect.Root)
	checkout, err := place.Open(ctx)
	if err != nil {
		return err
	}
	defer checkout.Release()
	if err := s.restore(ctx, place.Directory(), effect.Changes); err != nil || checkout == nil {
		return err
	}
	_, unsaved := checkout.Save(ctx, ctx)
	if unsaved == nil {
		return nil
	}
	// The revert fails, so the files must be as the transcript and the last checkpoint have them.
	back := slices.Clone(effect.Changes)
	for i, change := range back {
		back[i] = reversed(change)
	}
	err = fmt.Errorf("%w: nothing was reverted, because the files could not be saved: %s", session.ErrUnavailable, unsaved.Error())
	return errors.Join(err, s.restore(ctx, place.Directory(), back))
}

func (s *Service) restore(ctx context.Context, root string, files []session.FileChange) error {
	changes := make([]snapshot.Change, len(files))
	for i, change := range files {
		changes[i] = snapshot.Change(change)
	}
	err := s.Snapshots.Restore(ctx, root, changes)
	if conflict, ok := errors.AsType[*snapshot.ConflictError](err); ok {
		return changedByOthers(conflict.Files)
	}
	return err
}

func changedByOthers(files []string) error {
	return fmt.Errorf("%w: nothing was reverted, because someone else has changed %s", session.ErrConflict, listFiles(files))
}

// listFiles names at most MaxNamedFiles of files, for an error.
func listFiles(files []string) string {
	files = slices.Compact(slices.Sorted(slices.Values(files)))
	if len(files) <= MaxNamedFiles {
		return strings.Join(files, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(files[:MaxNamedFiles], ", "), len(files)-MaxNamedFiles)
}
