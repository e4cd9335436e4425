package match

import (
	"iter"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// Fold returns text without the differences that a model cannot see or type. It drops
// trailing blanks and characters of no width, turns typographic spaces, quotes and dashes
// into those of ASCII, and composes accents. Indentation and case stay as they are.
func Fold(text string) string {
	var b strings.Builder
	b.Grow(len(text))
	for u := range units(text) {
		b.WriteString(u.folded)
	}
	return b.String()
}

// A unit is the smallest piece of a text that is folded by itself: a character with its
// accents, or all the blanks that end a line.
type unit struct {
	start, end int
	folded     string
}

func units(text string) iter.Seq[unit] {
	return func(yield func(unit) bool) {
		blanksEnd := 0 // of the latest run of blanks, which is measured only once
		for at := 0; at < len(text); {
			if at >= blanksEnd {
				blanksEnd = at + leadingBlanks(text[at:])
			}
			u := unit{start: at, end: blanksEnd}
			if blanksEnd == at || !endsLine(text, blanksEnd) {
				u.end = at + characterLen(text[at:])
				u.folded = foldCharacter(text[at:u.end])
			}
			if !yield(u) {
				return
			}
			at = u.end
		}
	}
}

func endsLine(text string, at int) bool   { return at == len(text) || text[at] == '\n' }
func startsLine(text string, at int) bool { return at == 0 || text[at-1] == '\n' }

func leadingBlanks(text string) int { return len(text) - len(strings.TrimLeftFunc(text, isBlank)) }

func isBlank(r rune) bool { return r != '\n' && (unicode.IsSpace(r) || hasNoWidth(r)) }

func hasNoWidth(r rune) bool { return r >= utf8.RuneSelf && unicode.Is(unicode.Cf, r) }

// characterLen returns the bytes of the first character of text, with its accents.
func characterLen(text string) int {
	first, size := utf8.DecodeRuneInString(text)
	if first == '\n' || isBlank(first) {
		return size
	}
	for !startsCharacter(text[size:]) {
		_, more := utf8.DecodeRuneInString(text[size:])
		size += more
	}
	return size
}

// startsCharacter is false if text begins with an accent, or the like, of the character before.
func startsCharacter(text string) bool {
	if text == "" || text[0] < utf8.RuneSelf {
		return true
	}
	r, _ := utf8.DecodeRuneInString(text)
	return norm.NFC.PropertiesString(text).BoundaryBefore() && !unicode.Is(unicode.Variation_Selector, r)
}

func foldCharacter(char string) string {
	switch {
	case char == "\r":
		return "\n"
	case len(char) == 1:
		return char
	case char == "…":
		return "..."
	}
	return norm.NFC.String(strings.Map(plainRune, char))
}

// plainRune returns the ASCII that r looks like, r if there is none, or -1 if r has no look.
func plainRune(r rune) rune {
	switch {
	case hasNoWidth(r), unicode.Is(unicode.Variation_Selector, r):
		return -1
	case unicode.IsSpace(r):
		return ' '
	}
	switch r {
	case '‘', '’', '‚', '‛', '′', 'ʼ':
		return '\''
	case '“', '”', '„', '‟', '″':
		return '"'
	case '‐', '‑', '‒', '–', '—', '―', '−':
		return '-'
	}
	return r
}

// folded is a folded text, with the way between its offsets and those of its source.
type folded struct {
	text string
	// shifts lists the units that folding has changed. All others keep their offsets in step.
	shifts []shift
}

// A shift uses 32 bits for an offset, since a file may have millions of them.
type shift struct{ start, end, sourceStart, sourceEnd int32 }

func newFolded(source string) *folded {
	f := &folded{}
	var b strings.Builder
	b.Grow(len(source))
	for u := range units(source) {
		start := b.Len()
		b.WriteString(u.folded)
		if u.folded == source[u.start:u.end] {
			continue
		}
		s := shift{int32(start), int32(b.Len()), int32(u.start), int32(u.end)}
		if last := len(f.shifts) - 1; last >= 0 && f.shifts[last].start == s.end {
			f.shifts[last].sourceEnd = s.sourceEnd // Dropped units in a row are one shift.
		} else {
			f.shifts = append(f.shifts, s)
		}
	}
	f.text = b.String()
	return f
}

// source returns the source's offsets for an offset of the folded text. They differ if
// something was dropped there, and lie before and after it. ok is false inside a unit.
func (f *folded) source(at int) (before, after int, ok bool) {
	// The shifts before i end at or before the offset.
	i := sort.Search(len(f.shifts), func(i int) bool { return int(f.shifts[i].end) > at })
	if i < len(f.shifts) && int(f.shifts[i].start) < at {
		return 0, 0, false
	}
	if i == 0 {
		return at, at, true
	}
	s := f.shifts[i-1]
	after = int(s.sourceEnd) + at - int(s.end)
	if int(s.start) == at {
		return int(s.sourceStart), after, true
	}
	return after, after, true
}

// offset is the inverse of source, for an offset between two units.
func (f *folded) offset(source int) int {
	i := sort.Search(len(f.shifts), func(i int) bool { return int(f.shifts[i].sourceStart) >= source })
	if i == 0 {
		return source
	}
	s := f.shifts[i-1]
	return int(s.end) + max(0, source-int(s.sourceEnd))
}
