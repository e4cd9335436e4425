package match

import (
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/workspace/linediff"
)

// loose matches the folded form of old in that of a text.
type loose struct {
	text, old *folded
	// body is old without tail, the blanks at its very end. Those are trailing blanks if
	// the match ends a line, and otherwise have to be there.
	body, tail string
	// size is the length of the text. A model cannot see whether a file ends in a
	// newline, so one is added for the search if it does not.
	size int
	// crOnly says that the text's lines end in a bare CR.
	crOnly bool
	// vague says that old must match exactly, or not at all.
	vague bool
}

func newLoose(text, old string) *loose {
	l := &loose{size: len(text), body: strings.TrimRightFunc(old, isBlank)}
	l.tail = old[len(l.body):]
	l.crOnly = strings.Contains(text, "\r") && !strings.Contains(text, "\n")
	if !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	l.text = newFolded(text)
	l.old = newFolded(old)
	l.vague = isVague(l.body)
	return l
}

// isVague reports whether old, apart from what folding blurs, says nothing about its place.
// An edit of a lone dash or quote is about that very character: if the file has no "—",
// replacing them all must not replace every minus.
func isVague(old string) bool {
	isBlurred := func(r rune) bool { return r >= utf8.RuneSelf || strings.ContainsRune(`'"-.`, r) }
	if strings.ContainsFunc(old, isLetter) {
		return false
	}
	return strings.TrimSpace(old) == "" || strings.ContainsFunc(old, isBlurred)
}

func (l *loose) next(from int, wasted *int) (span, bool) {
	if l.vague || l.old.text == "" {
		return span{}, false
	}
	tail := foldBlanks(l.tail)
	for *wasted <= maxWastedBytes {
		i := strings.Index(l.text.text[from:], l.old.text)
		if i < 0 {
			break
		}
		at := span{from + i, from + i + len(l.old.text)}
		from = at.start + 1
		if !endsLine(l.text.text, at.end) {
			at.end += len(tail)
		}
		if l.fits(at, tail) {
			return at, true
		}
		*wasted += at.end - at.start
	}
	return span{}, false
}

func (l *loose) sourceOffset(at span) int {
	_, after, _ := l.text.source(at.start)
	return min(after, l.size)
}

func (*loose) changes(old, new string) []linediff.Edit { return changedWords(old, new) }

// fits reports whether a candidate has its tail, and begins and ends between characters.
func (l *loose) fits(at span, tail string) bool {
	bodyEnd := at.start + len(l.old.text)
	if at.end > bodyEnd && !strings.HasPrefix(l.text.text[bodyEnd:], tail) {
		return false
	}
	_, _, startOK := l.text.source(at.start)
	_, _, endOK := l.text.source(at.end)
	return startOK && endOK && startsCharacter(l.text.text[at.start:]) && startsCharacter(l.text.text[at.end:])
}

// foldBlanks folds blanks that are not at the end of a line.
func foldBlanks(blanks string) string { return strings.TrimSuffix(Fold(blanks+"."), ".") }

// place turns an edit of old into one of the text. What folding has dropped from the text at
// the edit's ends stays, unless the edit removes what stands for it in old.
func (l *loose) place(e linediff.Edit, at span) linediff.Edit {
	from, takesBefore := l.offset(e.Start, e, at)
	to, takesAfter := l.offset(e.End, e, at)
	placed := linediff.Edit{New: e.New}
	before, after := l.around(from)
	placed.Start = after
	if takesBefore || l.displacesBlanks(from, to, e.New) {
		placed.Start = before
	}
	before, after = l.around(to)
	placed.End = before
	if takesAfter || l.fillsBlankLine(from, to, e.New) || l.bringsBlanks(to, e.New) {
		placed.End = after
	}
	placed.End = max(placed.Start, placed.End)
	if l.crOnly {
		placed.New = strings.ReplaceAll(placed.New, "\n", "\r")
	}
	return l.withoutAddedNewline(placed)
}

// offset returns the folded text's offset for one end of e. It also reports whether e
// removes something that folding has dropped from old there.
func (l *loose) offset(inOld int, e linediff.Edit, at span) (offset int, removes bool) {
	offset = l.old.offset(inOld)
	hasTail := at.end > at.start+len(l.old.text)
	if hasTail && inOld >= len(l.body) {
		return at.start + offset + len(foldBlanks(l.tail[:inOld-len(l.body)])), false
	}
	before, after, _ := l.old.source(offset)
	return at.start + offset, max(before, e.Start) < min(after, e.End)
}

// around is [folded.source] for any offset. One inside a unit, such as after the first of
// three dots that match an ellipsis, moves to the unit's end.
func (l *loose) around(at int) (before, after int) {
	for ; ; at++ {
		before, after, ok := l.text.source(at)
		if ok {
			return before, after
		}
	}
}

// displacesBlanks reports whether trailing blanks at from would no longer end their line
// if an edit began after them.
func (l *loose) displacesBlanks(from, to int, new string) bool {
	text := l.text.text
	switch {
	case !endsLine(text, from):
		return false
	case startsLine(text, from):
		return true
	case new != "":
		return new[0] != '\n'
	}
	return !endsLine(text, to)
}

// fillsBlankLine reports whether an edit writes on a line that has only blanks.
func (l *loose) fillsBlankLine(from, to int, new string) bool {
	text := l.text.text
	return from == to && startsLine(text, from) && endsLine(text, from) && !strings.HasSuffix(new, "\n")
}

// bringsBlanks reports whether an edit ends a line with blanks, which replace those that it had.
func (l *loose) bringsBlanks(to int, new string) bool {
	last, _ := utf8.DecodeLastRuneInString(new)
	return isBlank(last) && endsLine(l.text.text, to)
}

// withoutAddedNewline keeps a text that has no final newline that way.
func (l *loose) withoutAddedNewline(e linediff.Edit) linediff.Edit {
	if e.End <= l.size {
		return e
	}
	e.New = strings.TrimSuffix(e.New, "\n")
	if e.Start > l.size {
		e.New = "\n" + e.New
	}
	return linediff.Edit{Start: min(e.Start, l.size), End: l.size, New: e.New}
}
