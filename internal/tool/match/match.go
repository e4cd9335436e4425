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
	loose     *loose // nil for exact matches
}

// Find returns the exact matches of old in text or, if there is none, those that differ
// only as [Fold] allows. old must not be empty.
func Find(text, old string) *Matches {
	m := &Matches{text: text, old: old}
	if !strings.Contains(text, old) {
		m.loose = newLoose(text, old)
	}
	line, counted, first := 1, 0, 0
	for at := range m.all() {
		m.Count++
		if m.Count == 1 {
			first = at.start
		}
		if len(m.Lines) < MaxLines {
			start := m.sourceOffset(at.start)
			line += strings.Count(text[counted:start], "\n")
			counted = start
			m.addLine(line)
		}
	}
	m.Ambiguous = m.Count > 1
	if m.Count == 1 {
		_, m.Ambiguous = m.next(first + 1)
	}
	if m.loose != nil && m.loose.wasted > maxWastedBytes {
		return &Matches{} // The search has given up, so a match may not be the only one.
	}
	return m
}

func (m *Matches) addLine(line int) {
	if len(m.Lines) == 0 || m.Lines[len(m.Lines)-1] != line {
		m.Lines = append(m.Lines, line)
	}
}

// A span is a match: in the text if it is exact, and otherwise in the folded text.
type span struct{ start, end int }

func (m *Matches) next(from int) (span, bool) {
	if m.loose != nil {
		return m.loose.next(from)
	}
	i := strings.Index(m.text[from:], m.old)
	return span{from + i, from + i + len(m.old)}, i >= 0
}

func (m *Matches) all() iter.Seq[span] {
	return func(yield func(span) bool) {
		if m.loose != nil {
			m.loose.wasted = 0
		}
		at, ok := m.next(0)
		for ok && yield(at) {
			at, ok = m.next(at.end)
		}
	}
}

func (m *Matches) sourceOffset(at int) int {
	if m.loose != nil {
		_, at, _ = m.loose.text.source(at)
	}
	return min(at, len(m.text))
}

// Edits returns the edits of the text that change every match to new, in order.
func (m *Matches) Edits(new string) iter.Seq[linediff.Edit] {
	return func(yield func(linediff.Edit) bool) {
		if m.Count == 0 {
			return
		}
		changes := changedCharacters
		if m.loose != nil {
			changes = changedWords
		}
		edits := changes(m.old, new)
		done := 0
		for at := range m.all() {
			for _, e := range edits {
				e = m.place(e, at)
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

// place turns an edit of old into one of the text.
func (m *Matches) place(e linediff.Edit, at span) linediff.Edit {
	if m.loose != nil {
		return m.loose.place(e, at)
	}
	return linediff.Edit{Start: at.start + e.Start, End: at.start + e.End, New: e.New}
}
