package undo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// Work is what some steps have done to a workspace.
type Work struct {
	// Unclear holds the files that the steps or another session may have changed.
	Unclear []string
	// CutShort is a step with a call whose end was never recorded.
	CutShort string

	// first is the snapshot before the first call.
	first      string
	runs       map[string][]run
	unrestored map[string]string // the reasons, by name
	renamed    []string          // see Renamed of [session.Span]
	kept       map[string]bool   // the files that a revert would destroy the only copy of
}

// A run is a series of changes to one file, with nobody else's in between.
type run struct {
	session.FileChange
	ended session.Millis
}

// call is a tool call's span, with the id of its step.
type call struct {
	step string
	session.Span
}

// AllChanges returns one change for each file, sorted. A file that someone else has
// changed between two of the calls has one for each side of that.
func (w *Work) AllChanges() (changes []session.FileChange) {
	for _, file := range slices.Sorted(maps.Keys(w.runs)) {
		for _, r := range w.runs[file] {
			changes = append(changes, r.FileChange)
		}
	}
	return changes
}

// Changes returns those of [Work.AllChanges] that a revert is to put back.
func (w *Work) Changes() []session.FileChange {
	return slices.DeleteFunc(w.AllChanges(), func(c session.FileChange) bool { return w.kept[c.File] })
}

// Interleaved returns the files that someone else has changed between two of the calls.
func (w *Work) Interleaved() (files []string) {
	for file, runs := range w.runs {
		if len(runs) > 1 {
			files = append(files, file)
		}
	}
	return files
}

// Unrestored returns, sorted, what the steps have changed and no snapshot can put back.
func (w *Work) Unrestored() (list []session.Unrestored) {
	for _, name := range slices.Sorted(maps.Keys(w.unrestored)) {
		list = append(list, session.Unrestored{Name: name, Reason: w.unrestored[name]})
	}
	return list
}

// Leave notes something that cannot be put back.
func (w *Work) Leave(name, reason string) { w.unrestored[name] = reason }

// The reasons why something is not put back.
const (
	inBackground   = "it ran in the background"
	noSnapshot     = "no snapshot was taken"
	notACheckout   = "the directory is not a git checkout, so no snapshot was taken"
	lostCheckpoint = "its checkpoint is lost, as after a repair"
	otherCheckout  = "it was changed in another checkout, or before a fork or an import"
	onlyCopy       = "it was renamed from an ignored path, and no other copy is left"
)

// anyCommand names the changes of commands whose files are not known.
const anyCommand = "changes by commands"

// Work returns what the steps of a session and of its subagents have done. Each session's
// steps must be in order.
func (c Checkout) Work(ctx context.Context, steps []Step, neighbours Neighbours) (*Work, error) {
	w := &Work{runs: map[string][]run{}, unrestored: map[string]string{}, kept: map[string]bool{}}
	team := map[string]bool{}
	var calls []call
	old := &formatOne{Checkout: c, neighbours: neighbours}
	for _, step := range steps {
		team[step.session] = true
		spans, err := c.spansOf(w, step, old)
		if err != nil {
			return nil, err
		}
		for _, span := range spans {
			calls = append(calls, call{step.message, span})
		}
	}
	slices.SortStableFunc(calls, func(a, b call) int { return cmp.Compare(a.Began, b.Began) })
	for _, call := range calls {
		err := c.add(ctx, w, call, team)
		switch {
		case errors.Is(err, snapshot.ErrNotFound) && workspace.ManagedID(c.Root) != "":
			w.Leave("changes by a call of "+call.step, lostCheckpoint)
		case err != nil:
			return nil, err
		default:
			w.first = cmp.Or(w.first, call.Start)
		}
	}
	return w, c.keepRenamed(ctx, w)
}

// keepRenamed spares the files that have come from a path which no snapshot holds,
// unless a later call has taken them away again.
func (c Checkout) keepRenamed(ctx context.Context, w *Work) error {
	if len(w.renamed) == 0 {
		return nil
	}
	for _, change := range w.AllChanges() {
		at := slices.IndexFunc(w.renamed, func(path string) bool { return within(path, change.File) })
		if at < 0 {
			continue
		}
		differing, err := c.Snapshots.ChangedAmong(ctx, c.Root, change.From, change.To, []string{change.File})
		if err != nil {
			return err
		}
		if len(differing) > 0 {
			w.kept[change.File] = true
			w.Leave(w.renamed[at], onlyCopy)
		}
	}
	return nil
}

// spansOf returns a step's spans in this checkout. Of a step that has none here, it
// notes what is known to have changed.
func (c Checkout) spansOf(w *Work, step Step, old *formatOne) ([]session.Span, error) {
	s := step.snapshot
	switch {
	case s == nil:
		for _, file := range step.files {
			w.Leave(file, noSnapshot)
		}
		if step.ranCommand {
			w.Leave(anyCommand, noSnapshot)
		}
		return nil, nil
	case !workspace.SameDirectory(s.Root, c.Root):
		for _, file := range s.Files {
			w.Leave(filepath.Join(s.Root, file), otherCheckout)
		}
		return nil, nil
	case isFormatOne(s):
		return old.spans(step)
	}
	return step.snapshot.Spans, nil
}

func (c Checkout) add(ctx context.Context, w *Work, call call, team map[string]bool) error {
	if call.Job != "" {
		w.Leave(fmt.Sprintf("changes by %q", call.Job), inBackground)
	}
	switch {
	case filepath.IsAbs(call.File):
		w.Leave(call.File, "it is outside the checkout")
	case slices.Contains(strings.Split(call.File, "/"), ".git"):
		w.Leave(call.File, "it is one of git's own files")
	case call.Start == "":
		w.Leave(cmp.Or(call.File, anyCommand), noSnapshot)
	case call.End == "":
		w.CutShort = call.step
	default:
		if err := c.addSkipped(ctx, w, call.Span); err != nil {
			return err
		}
		own, doubtful, err := c.attribute(ctx, call.Span, team)
		if err != nil {
			return err
		}
		w.Unclear = append(w.Unclear, doubtful...)
		w.renamed = append(w.renamed, call.Renamed...)
		return c.addChanges(ctx, w, call.Span, own)
	}
	return nil
}

func (c Checkout) addSkipped(ctx context.Context, w *Work, span session.Span) (err error) {
	var skipped []snapshot.Skipped
	if span.File != "" {
		skipped, err = c.Snapshots.SkippedAmong(ctx, c.Root, span.Start, span.End, []string{span.File})
	} else {
		skipped, err = c.Snapshots.SkippedChanges(ctx, c.Root, span.Start, span.End)
	}
	for _, s := range skipped {
		if !tool.HalfSaved(s.File) {
			w.Leave(s.File, s.Reason.String())
		}
	}
	return err
}

// addChanges extends each file's latest run, or begins another.
func (c Checkout) addChanges(ctx context.Context, w *Work, span session.Span, files []string) error {
	interleaved, err := c.interleaved(ctx, w, span, files)
	if err != nil {
		return err
	}
	for _, file := range files {
		runs := w.runs[file]
		if len(runs) == 0 || interleaved[file] {
			w.runs[file] = append(runs, run{session.FileChange{File: file, From: span.Start, To: span.End}, span.Ended})
		} else if last := &runs[len(runs)-1]; span.Ended >= last.ended {
			last.To = span.End
			last.ended = span.Ended
		}
	}
	return nil
}

// interleaved returns those of files that someone else has changed between the earlier
// calls and this span.
func (c Checkout) interleaved(ctx context.Context, w *Work, span session.Span, files []string) (map[string]bool, error) {
	groups := map[[2]string][]string{}
	for _, file := range files {
		// If this span overlaps the last one, as those of subagents can, there was no time in between.
		if runs := w.runs[file]; len(runs) > 0 && runs[len(runs)-1].ended <= span.Began {
			last := runs[len(runs)-1]
			ends := [2]string{last.From, last.To}
			groups[ends] = append(groups[ends], file)
		}
	}
	found := map[string]bool{}
	for ends, files := range groups {
		// A file that is as it was before the run holds nobody else's change either.
		for _, end := range ends {
			var err error
			files, err = c.Snapshots.ChangedAmong(ctx, c.Root, end, span.Start, files)
			if err != nil {
				return nil, err
			}
		}
		for _, file := range files {
			found[file] = true
		}
	}
	return found, nil
}
