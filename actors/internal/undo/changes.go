package undo

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/workspace/linediff"
	"github.com/troupe/troupe/internal/workspace/snapshot"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxSessionPatchBytes bounds the patches of a whole session.
	maxSessionPatchBytes = 128 << 20
	// maxCaveats bounds what a session's changes name as left out.
	maxCaveats = 1000
)

// Changes returns what a session and its subagents have done to their workspace, over all
// turns. With patches, each file has one that "git apply" takes, or is named as omitted.
func (s *Service) Changes(ctx context.Context, id string, patches bool) (session.Changes, error) {
	state, err := s.state(ctx, id)
	if err != nil {
		return session.Changes{}, err
	}
	var steps messageRange
	if staged := state.Staged; staged != nil && len(staged.Undone) > 0 {
		steps.stopAt = func(m session.Message) bool { return m.Seq >= staged.Seq }
	}
	checkout, err := s.Offer.Of(&state.Info).Open(ctx)
	if err != nil {
		return session.Changes{}, err
	}
	defer checkout.Release()
	root, work, err := s.workOf(ctx, state, steps)
	if err != nil {
		return session.Changes{}, err
	}
	if err := s.leaveReverted(state, work); err != nil {
		return session.Changes{}, err
	}
	if checkout != nil {
		if err := s.widen(ctx, state, checkout, work); err != nil {
			return session.Changes{}, err
		}
	}
	changes := session.Changes{Files: []session.FileDiff{}, Omitted: work.omitted(), Mixed: work.mixed()}
	writer := patchWriter{redact: s.Secrets(state.Info.User).Redact, wanted: patches, room: maxSessionPatchBytes}
	for pair, files := range work.filesByEnds() {
		described, err := snapshot.Describe(ctx, s.Snapshots, root, pair.from, pair.to, files, writer.describe)
		if err != nil {
			return session.Changes{}, err
		}
		for _, d := range described {
			changes.Files = append(changes.Files, d.FileDiff)
			if d.whyNoPatch != "" {
				changes.Omitted = append(changes.Omitted, session.Unrestored{Name: d.File, Reason: d.whyNoPatch})
			}
		}
	}
	slices.SortFunc(changes.Files, func(a, b session.FileDiff) int { return strings.Compare(a.File, b.File) })
	slices.SortFunc(changes.Omitted, func(a, b session.Unrestored) int { return strings.Compare(a.Name, b.Name) })
	if more := len(changes.Omitted) - maxCaveats; more > 0 {
		rest := session.Unrestored{Name: fmt.Sprintf("%d more", more), Reason: "the list is cut short"}
		changes.Omitted = append(changes.Omitted[:maxCaveats], rest)
	}
	return changes, nil
}

// widen adds what follows from a session having a managed workspace to itself, if it has.
func (s *Service) widen(ctx context.Context, state *lifecycle.State, checkout *directory.Checkout, work *Work) error {
	info := state.Info
	shared := false
	err := s.Store.List(persistence.ListQuery{Scope: store.InProject(info.Project)}, func(other session.Info) bool {
		shared = other.ID != info.ID && (other.Parent == "" || info.Parent != "")
		return !shared
	})
	if err != nil || shared {
		return err
	}
	if work.hasGaps() && state.Staged == nil && len(state.Context.Reverted) == 0 {
		if err := s.closeGaps(ctx, checkout, work); err != nil {
			return err
		}
	}
	// A task's patch must apply to its ref, also for a file that the setup command changed first.
	if info.Task.ID != "" {
		for _, runs := range work.runs {
			runs[0].From = checkout.Pristine
		}
	}
	return nil
}

// hasGaps reports whether files may have changed while no snapshot was looking: by a background
// job, or by a call whose end was never recorded.
func (w *Work) hasGaps() bool {
	return w.first != "" && (w.CutShort != "" || slices.Contains(slices.Collect(maps.Values(w.unrestored)), inBackground))
}

// closeGaps takes all that has changed in a managed workspace since the session's first call for
// its work, as a push does.
func (s *Service) closeGaps(ctx context.Context, checkout *directory.Checkout, work *Work) error {
	now, err := checkout.SaveOnce(ctx)
	if err != nil {
		return err
	}
	span := session.Span{Start: work.first, End: now.Snapshot}
	c := Checkout{Snapshots: s.Snapshots, Root: checkout.Root}
	files, _, err := c.attribute(ctx, span, nil)
	if err != nil {
		return err
	}
	work.CutShort = ""
	maps.DeleteFunc(work.unrestored, func(_, reason string) bool { return reason == inBackground })
	clear(work.runs)
	if err := c.addSkipped(ctx, work, span); err != nil {
		return err
	}
	return c.addChanges(ctx, work, span, files)
}

// leaveReverted names the changes of steps that were taken out of the transcript without their files.
func (s *Service) leaveReverted(state *lifecycle.State, work *Work) error {
	if len(state.Context.Reverted) == 0 {
		return nil
	}
	changedAt := map[string]uint64{}
	var revert session.RevertBegan
	return s.Store.Replay(state.Info.ID, 0, func(e session.Event) bool {
		switch d := e.Data.(type) {
		case session.StepEnded:
			if d.Snapshot != nil {
				for _, file := range d.Snapshot.Files {
					changedAt[file] = e.Seq
				}
			}
		case session.RevertBegan:
			if d.Revert != nil {
				revert = d
			}
		case session.RevertCommitted:
			for file, seq := range changedAt {
				if seq < revert.Seq {
					continue
				}
				delete(changedAt, file)
				if len(revert.Undone) == 0 {
					work.Leave(file, "a step that changed it was reverted without its files")
				}
			}
		}
		return e.Seq+1 < state.Next
	})
}

// filesByEnds groups the changed files by the snapshots before their first change and after their last.
func (w *Work) filesByEnds() map[snapshotPair][]string {
	groups := map[snapshotPair][]string{}
	for file, runs := range w.runs {
		pair := snapshotPair{runs[0].From, runs[len(runs)-1].To}
		groups[pair] = append(groups[pair], file)
	}
	return groups
}

// omitted returns the changes that the steps have made, or may have, and that no run holds.
func (w *Work) omitted() []session.Unrestored {
	list := slices.DeleteFunc(w.Unrestored(), func(u session.Unrestored) bool { return u.Reason == onlyCopy })
	for _, file := range slices.Compact(slices.Sorted(slices.Values(w.Unclear))) {
		list = append(list, session.Unrestored{Name: file, Reason: "another session was at work, and may have made a change to it"})
	}
	if w.CutShort != "" {
		list = append(list, session.Unrestored{Name: "changes by a call of " + w.CutShort, Reason: "it still runs, or was cut short"})
	}
	return list
}

func (w *Work) mixed() []string {
	files := slices.Sorted(slices.Values(w.Interleaved()))
	return files[:min(len(files), maxCaveats)]
}

// patchWriter writes the patches of one session, as long as there is room.
type patchWriter struct {
	redact func(string) string
	wanted bool
	room   int
}

type describedFile struct {
	session.FileDiff
	whyNoPatch string
}

func (p *patchWriter) describe(v snapshot.Versions) describedFile {
	if v.TooLarge {
		d := describedFile{FileDiff: session.FileDiff{File: v.File, Status: linediff.Status(v.From, v.To)}}
		if p.wanted {
			d.whyNoPatch = "it is too large to compare"
		}
		return d
	}
	if !p.wanted {
		return describedFile{FileDiff: linediff.File(v.File, v.From, v.To, 0, 0)}
	}
	d := describedFile{FileDiff: linediff.Exact(v.File, v.From, v.To)}
	switch {
	case d.Patch == "":
		d.whyNoPatch = "only permissions have changed that git does not record"
	case p.reveals(d.Patch, v.From, v.To):
		// With the secret replaced, the patch would not apply, or would write something else.
		d.whyNoPatch = "its patch would show one of the host's secrets"
	case len(d.Patch) > p.room:
		d.whyNoPatch = fmt.Sprintf("the patch would be larger than %d MiB", maxSessionPatchBytes>>20)
	default:
		p.room -= len(d.Patch)
		return d
	}
	d.Patch = ""
	return d
}

// reveals reports whether a patch holds a secret. A binary one holds all of both versions, encoded.
func (p *patchWriter) reveals(patch string, from, to *linediff.Version) bool {
	texts := []string{patch}
	if strings.Contains(patch, "\nGIT binary patch\n") {
		none := &linediff.Version{}
		texts = append(texts, cmp.Or(from, none).Text, cmp.Or(to, none).Text)
	}
	return slices.ContainsFunc(texts, func(text string) bool { return p.redact(text) != text })
}
