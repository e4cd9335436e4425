package actors

import (
	"cmp"
	"context"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

const (
	defaultContextLines = 3
	// maxDiffBytes bounds the patches of one diff.
	maxDiffBytes = 16 << 20
)

// DiffQuery selects turns, by the ids of messages in them.
type DiffQuery struct {
	// From is in the first turn; the default is the latest. To is in the last one;
	// the default is the first.
	From, To string
	// Context is the number of lines around each change, or nil for 3.
	Context *int
}

// Diff returns what the steps of some turns have changed in the workspace. It leaves
// out a change that another session may have made. A file that someone else has
// changed between two of the calls appears once for each side of that.
func (h *Host) Diff(ctx context.Context, id string, q DiffQuery) ([]session.FileDiff, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return nil, err
	}
	first, last, err := h.turns(v.State, q)
	if err != nil {
		return nil, err
	}
	root, work, err := h.workOf(ctx, v.State, first, func(m session.Message) bool { return m.Kind == session.IdleMessage && m.Seq >= last })
	if err != nil {
		return nil, err
	}
	return h.diff(ctx, root, work.AllChanges(), *cmp.Or(q.Context, new(defaultContextLines)), maxDiffBytes)
}

// turns returns where the first of the turns begins, and a place in the last one.
func (h *Host) turns(state *lifecycle.State, q DiffQuery) (first, last uint64, err error) {
	if q.From != "" {
		first, err = h.messageSeq(state.Info.ID, q.From)
	} else if prompt, lastErr := h.store.Last(state, session.UserMessage, state.Next); prompt != nil {
		first = prompt.Seq
	} else {
		err = lastErr
	}
	if last = first; q.To != "" && err == nil {
		last, err = h.messageSeq(state.Info.ID, q.To)
	}
	switch {
	case err != nil:
		return 0, 0, err
	case last < first || q.Context != nil && *q.Context < 0:
		return 0, 0, fmt.Errorf("%w: the diff ends before it begins, or has a negative context", session.ErrInvalid)
	}
	idle, err := h.store.Last(state, session.IdleMessage, first)
	if idle == nil {
		return 0, last, err
	}
	return idle.Seq + 1, last, err
}

// diff shows changes in their order, with at most budget bytes of patches.
func (h *Host) diff(ctx context.Context, root string, changes []session.FileChange, lines, budget int) ([]session.FileDiff, error) {
	groups := map[[2]string][]string{}
	for _, c := range changes {
		between := [2]string{c.From, c.To}
		groups[between] = append(groups[between], c.File)
	}
	described := map[session.FileChange]session.FileDiff{}
	for between, files := range groups {
		group, err := h.snapshots.Diff(ctx, root, between[0], between[1], files, lines)
		if err != nil {
			return nil, err
		}
		for _, d := range group {
			if d.Patch = h.tools.secrets.Redact(d.Patch); len(d.Patch) > budget {
				d.Patch = ""
			}
			budget -= len(d.Patch)
			described[session.FileChange{File: d.File, From: between[0], To: between[1]}] = d
		}
	}
	var diffs []session.FileDiff
	for _, c := range changes {
		if d, differs := described[c]; differs {
			diffs = append(diffs, d)
		}
	}
	return diffs, nil
}
