package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

const (
	// maxPatch bounds the patch of one file, and maxPatches those of one Diff.
	maxPatch   = 1 << 20
	maxPatches = 8 << 20
	// maxCompared is the size of the largest file whose lines are compared.
	maxCompared = 32 << 20
)

// Diff describes the files that Changed would report, or those of them that
// are in only if that is not nil. A binary file has neither patch nor counts.
// A patch that is past a limit is left out, and its counts are kept.
func (s *Store) Diff(
	ctx context.Context, root, from, to string, only []string, contextLines int,
) ([]session.FileDiff, error) {
	only = slices.Clone(only) // The read may outlast this call.
	return view(ctx, s, root, func(_ *workspace, r *reader) ([]session.FileDiff, error) {
		deltas, err := r.compare(ctx, from, to, only)
		if err != nil {
			return nil, err
		}
		diffs := []session.FileDiff{}
		room := maxPatches
		for _, d := range deltas {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			diff, err := r.describe(d, contextLines, min(maxPatch, room))
			if err != nil {
				return nil, fmt.Errorf("compare %q: %w", d.file, err)
			}
			diffs = append(diffs, diff)
			room -= len(diff.Patch)
		}
		return diffs, nil
	})
}

func (r *reader) describe(d delta, contextLines, limit int) (session.FileDiff, error) {
	var versions [2]*linediff.Version
	for i, s := range [...]state{d.from, d.to} {
		v, err := r.version(s)
		if errors.Is(err, ErrTooLarge) {
			v.Text = "\x00" // It is described as a binary file is.
		} else if err != nil {
			return session.FileDiff{}, err
		}
		versions[i] = v
	}
	return linediff.File(d.file, versions[0], versions[1], contextLines, limit), nil
}

// version returns the file that s describes, or nil if it is absent. Past maxCompared
// it gives [ErrTooLarge], and no text.
func (r *reader) version(s state) (*linediff.Version, error) {
	if s.kind == absent {
		return nil, nil
	}
	mode := fs.FileMode(s.perm).Perm()
	if s.kind == link {
		mode = fs.ModeSymlink
	}
	content, err := r.content(s, maxCompared)
	return &linediff.Version{Mode: mode, Text: string(content)}, err
}
