package undo

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

// maxOverlaps bounds the overlaps that a span records.
const maxOverlaps = 256

// Checkout reads the snapshots of one workspace.
type Checkout struct {
	Snapshots *snapshot.Store
	Root      string
}

// author says who has changed a file.
type author int

const (
	theCall author = iota
	anotherSession
	unclear
)

// spanReader works out who has changed which files during a span.
type spanReader struct {
	Snapshots workspace.Snapshots
	Root      string
}

// Attribute looks at a span that has just ended. It returns the files that its call is known
// to have changed, and those of overlaps that bear on them.
func Attribute(
	ctx context.Context, snapshots workspace.Snapshots, root string, span session.Span, overlaps []session.Overlap,
) (own []string, relevant []session.Overlap, err error) {
	c := spanReader{Snapshots: snapshots, Root: root}
	files, err := c.changed(ctx, span)
	if err != nil || len(files) == 0 {
		return nil, nil, err
	}
	span.Overlaps = slices.DeleteFunc(overlaps, func(o session.Overlap) bool {
		_, changed := slices.BinarySearch(files, o.File)
		return o.File != "" && !changed
	})
	if len(span.Overlaps) > maxOverlaps {
		span.Overlaps = []session.Overlap{{}} // The zero overlap stands for anyone.
	}
	own, _, err = c.divide(ctx, span, files, nil)
	return own, span.Overlaps, err
}

// changed returns the files that differ between a span's snapshots, and that its call could have changed.
func (c spanReader) changed(ctx context.Context, span session.Span) ([]string, error) {
	files, err := c.Snapshots.Changed(ctx, c.Root, span.Start, span.End)
	switch {
	case span.File == "":
		// A snapshot may have caught a write half-way, which a revert must not bring back.
		return slices.DeleteFunc(files, tool.HalfSaved), err
	case slices.Contains(files, span.File):
		return []string{span.File}, err
	}
	// On a disk that ignores case, the file may be spelled differently from the call's path.
	return slices.DeleteFunc(files, func(file string) bool { return !strings.EqualFold(file, span.File) }), err
}

// attribute returns the changed files that are the call's own, and those whose author
// is unclear. team holds the sessions that are reverted together, so it does not matter
// which of those has made a change.
func (c Checkout) attribute(ctx context.Context, span session.Span, team map[string]bool) (own, doubtful []string, err error) {
	reader := spanReader{Snapshots: c.Snapshots, Root: c.Root}
	files, err := reader.changed(ctx, span)
	if err != nil || len(files) == 0 {
		return nil, nil, err
	}
	return reader.divide(ctx, span, files, team)
}

// divide is attribute for a caller that has the span's changed files.
func (c spanReader) divide(
	ctx context.Context, span session.Span, files []string, team map[string]bool,
) (own, doubtful []string, err error) {
	contested := map[string]bool{}
	writes := map[string][]session.Overlap{}
	for _, o := range span.Overlaps {
		if o.File != "" {
			writes[o.File] = append(writes[o.File], o)
			continue
		}
		if team[o.Session] || span.File != "" {
			continue
		}
		reached, err := c.reach(ctx, span, o, files)
		if err != nil {
			return nil, nil, err
		}
		for _, file := range reached {
			contested[file] = true
		}
	}
	for _, file := range files {
		by, err := c.authorOf(ctx, span, file, writes[file])
		if err != nil {
			return nil, nil, err
		}
		if by == anotherSession && span.File != "" {
			by = unclear // The call has written the file too.
		}
		strangerWrote := slices.ContainsFunc(writes[file], func(o session.Overlap) bool { return !team[o.Session] })
		if by == unclear && !strangerWrote {
			by = theCall
		}
		switch {
		case by == anotherSession: // It is left out.
		case by == unclear, contested[file]:
			doubtful = append(doubtful, file)
		default:
			own = append(own, file)
		}
	}
	return own, doubtful, nil
}

// reach returns those of files that another session's command may have changed.
func (c spanReader) reach(ctx context.Context, span session.Span, command session.Overlap, files []string) ([]string, error) {
	start := cmp.Or(command.Start, span.Start)
	end := cmp.Or(command.End, span.End)
	files, err := c.Snapshots.ChangedAmong(ctx, c.Root, start, end, files)
	outside := func(file string) bool { return command.Dir != "" && !within(command.Dir, file) }
	return slices.DeleteFunc(files, outside), err
}

// within reports whether file is at path or below it.
func within(path, file string) bool { return strings.HasPrefix(file+"/", path+"/") }

// authorOf follows a changed file through the writes of other sessions. It is theirs if
// those alone lead from its content at the span's start to that at its end.
func (c spanReader) authorOf(
	ctx context.Context, span session.Span, file string, writes []session.Overlap,
) (_ author, err error) {
	// same compares the file in two snapshots. It keeps its first error in err.
	same := func(a, b string) bool {
		if a == b || err != nil {
			return true
		}
		var differing []string
		differing, err = c.Snapshots.ChangedAmong(ctx, c.Root, a, b, []string{file})
		return len(differing) == 0
	}
	reached := span.Start
	for _, w := range writes {
		end := cmp.Or(w.End, span.End)
		switch {
		case w.Start == "":
			return unclear, err
		case same(w.Start, end): // The write has changed nothing.
		case same(w.Start, reached):
			reached = end
		case same(end, reached): // The write had landed already.
		case same(w.Start, span.End): // The write landed after the span.
		default:
			return unclear, err
		}
	}
	by := unclear
	if reached == span.Start {
		by = theCall
	} else if same(reached, span.End) {
		by = anotherSession
	}
	return by, err
}
