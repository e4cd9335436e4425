// Package match finds the text that an edit names, although a model cannot see or type
// every character of a file.
//
// It guarantees that an exact match always wins, that any other differs only as [Fold]
// allows, and that the edits touch only what the model has changed: the context that it
// has repeated keeps the file's own characters. Time and memory grow no faster than the
// texts, which must be valid UTF-8 with LF line endings, and under 1 GiB.
package match

import (
	"iter"
	"strings"

	"github.com/troupe/troupe/internal/workspace/linediff"
)

const (
	// MaxLines bounds [Matches.Lines].
	MaxLines = 10
	// maxWastedBytes bounds the comparisons of candidates that then prove to be no match. In
	// a text that repeats itself, their cost would be the product of the two lengths.
	maxWastedBytes = 256 << 20
)

// Matches are the places at which a text holds another.
type Matches struct {
	// Count counts matches that do not overlap.
	Count int
	// Ambiguous says that there is more than one match, if only by overlap.
	Ambiguous bool
	// Lines holds the lines on which the first few matches start, counting from 1.
	Lines []int

	text, old string
	matcher   matcher
}

// A matcher is one way to look for old in a text: [exact] or [loose].
type matcher interface {
	// next returns the first match at or after from. It adds the bytes that it has
	// compared in vain to wasted, and gives up once those are over [maxWastedBytes].
	next(from int, wasted *int) (span, bool)
	// sourceOffset returns where in the text a match starts.
	sourceOffset(at span) int
	// changes returns the edits that turn old into new.
	changes(old, new string) []linediff.Edit
	// place turns an edit of old into one of the text.
	place(e linediff.Edit, at span) linediff.Edit
}

// A span is a match: in the text if it is exact, and otherwise in the folded text.
type span struct{ start, end int }

// Find returns the exact matches of old in text or, if there is none, those that differ
// only as [Fold] allows. old must not be empty.
func Find(text, old string) *Matches {
	m := &Matches{text: text, old: old, matcher: exact{text, old}}
	if !strings.Contains(text, old) {
		m.matcher = newLoose(text, old)
	}
	var first, counted, wasted int
	line := 1
	for at := range m.all(&wasted) {
		m.Count++
		if m.Count == 1 {
			first = at.start
		}
		if len(m.Lines) < MaxLines {
			start := m.matcher.sourceOffset(at)
			line += strings.Count(text[counted:start], "\n")
			counted = start
			m.addLine(line)
		}
	}
	m.Ambiguous = m.Count > 1
	if m.Count == 1 {
		_, m.Ambiguous = m.matcher.next(first+1, &wasted)
	}
	if wasted > maxWastedBytes {
		return &Matches{} // The search has given up, so a match may not be the only one.
	}
	return m
}

func (m *Matches) addLine(line int) {
	if len(m.Lines) == 0 || m.Lines[len(m.Lines)-1] != line {
		m.Lines = append(m.Lines, line)
	}
}

func (m *Matches) all(wasted *int) iter.Seq[span] {
	return func(yield func(span) bool) {
		at, ok := m.matcher.next(0, wasted)
		for ok && yield(at) {
			at, ok = m.matcher.next(at.end, wasted)
		}
	}
}

// Edits returns the edits of the text that change every match to new, in order.
func (m *Matches) Edits(new string) iter.Seq[linediff.Edit] {
	return func(yield func(linediff.Edit) bool) {
		if m.Count == 0 {
			return
		}
		edits := m.matcher.changes(m.old, new)
		var done, wasted int
		for at := range m.all(&wasted) {
			for _, e := range edits {
				e = m.matcher.place(e, at)
				// Two edits may both claim the blanks that lie between them.
				e.Start = max(e.Start, done)
				e.End = max(e.End, e.Start)
				done = e.End
				if !yield(e) {
					return
				}
			}
		}
	}
}

// exact matches old byte for byte.
type exact struct{ text, old string }

func (x exact) next(from int, _ *int) (span, bool) {
	i := strings.Index(x.text[from:], x.old)
	return span{from + i, from + i + len(x.old)}, i >= 0
}

func (exact) sourceOffset(at span) int { return at.start }

func (exact) changes(old, new string) []linediff.Edit { return changedCharacters(old, new) }

func (exact) place(e linediff.Edit, at span) linediff.Edit {
	return linediff.Edit{Start: at.start + e.Start, End: at.start + e.End, New: e.New}
}
