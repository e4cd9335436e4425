package actors

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace"
)

// work is what a run of steps, with their subagents, has done to a workspace.
type work struct {
	root string
	// changes takes each file from before its first change to after its last.
	changes map[string]session.FileChange
	// meddled holds the files that someone else changed between two of the calls.
	meddled []string
	// cutShort is a step with a call whose end was never recorded.
	cutShort string
}

// effectful is a step that has had effects.
type effectful struct {
	id       string
	ended    session.Millis
	snapshot *session.Snapshot
}

// workOf reads the steps from the sequence number from, until done.
func (h *Host) workOf(ctx context.Context, state *lifecycle.State, from uint64, done func(session.Message) bool) (work, error) {
	at, err := workspace.Resolve(state.Info.Directory)
	if err != nil {
		return work{}, err
	}
	steps, err := h.effectfulSteps(ctx, state, from, done)
	slices.SortStableFunc(steps, func(a, b effectful) int { return cmp.Compare(a.ended, b.ended) })
	w := work{root: at.Root, changes: map[string]session.FileChange{}}
	for _, step := range steps {
		for _, span := range step.snapshot.Spans {
			switch {
			case err != nil || step.snapshot.Root != w.root:
			case span.End == "":
				w.cutShort = step.id
			case span.End != span.Start:
				err = h.addSpan(ctx, &w, span)
			}
		}
	}
	return w, err
}

// effectfulSteps includes those of the turns that the steps gave to subagents. A
// child is deeper than its parent, which bounds the recursion.
func (h *Host) effectfulSteps(ctx context.Context, state *lifecycle.State, from uint64, done func(session.Message) bool) ([]effectful, error) {
	var steps []effectful
	var delegations []session.Part
	err := h.store.Transcript(state, from, func(m session.Message) bool {
		if done(m) {
			return false
		}
		if m.Snapshot != nil {
			steps = append(steps, effectful{m.ID, cmp.Or(m.Completed, h.now()), m.Snapshot})
		}
		for _, p := range m.Parts {
			if p.ChildPrompt != "" {
				delegations = append(delegations, p)
			}
		}
		return true
	})
	for ; err == nil && len(delegations) > 0; delegations = delegations[1:] {
		var more []effectful
		more, err = h.delegatedSteps(ctx, state.Info.Depth, delegations[0])
		steps = append(steps, more...)
	}
	return steps, err
}

func (h *Host) delegatedSteps(ctx context.Context, depth int, call session.Part) ([]effectful, error) {
	v, err := h.view(ctx, call.Child)
	if errors.Is(err, session.ErrNotFound) || err == nil && v.state.Info.Depth <= depth {
		return nil, nil // It has been deleted, and its id may be another session's now.
	}
	if err != nil {
		return nil, err
	}
	prompt, err := h.store.MessageSeq(call.Child, call.ChildPrompt)
	if prompt == nil {
		return nil, err
	}
	return h.effectfulSteps(ctx, v.state, *prompt+1, func(m session.Message) bool { return m.Kind == session.UserMessage })
}

func (h *Host) addSpan(ctx context.Context, w *work, span session.Span) error {
	files, err := h.changed(ctx, w.root, span.Start, span.End)
	if err != nil {
		return err
	}
	seenBefore := map[[2]string][]string{}
	for _, file := range files {
		earlier, seen := w.changes[file]
		if between := [2]string{earlier.From, earlier.To}; seen {
			seenBefore[between] = append(seenBefore[between], file)
		}
		w.changes[file] = session.FileChange{File: file, From: cmp.Or(earlier.From, span.Start), To: span.End}
	}
	// Subagents' calls overlap, so a span may find a file as it was at either end
	// of the earlier change.
	for between, files := range seenBefore {
		for _, known := range between {
			if len(files) > 0 && err == nil {
				files, err = h.snapshots.ChangedAmong(ctx, w.root, known, span.Start, files)
			}
		}
		w.meddled = append(w.meddled, files...)
	}
	return err
}
