package match

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/workspace/linediff"
)

// changedCharacters turns old into new while touching little: models repeat unchanged
// lines for context, and those must keep their bytes.
func changedCharacters(old, new string) []linediff.Edit {
	edits := linediff.Compare(old, new).Edits
	for i, e := range edits {
		edits[i] = narrow(old, e, func(rune) bool { return true })
	}
	return edits
}

// changedWords is changedCharacters for a match that is not exact. There even the unchanged
// words between two changes of one line must stay, since the file may spell them differently.
// Its edits begin and end between units of old.
func changedWords(old, new string) []linediff.Edit {
	var edits []linediff.Edit
	for _, lines := range linediff.Compare(old, new).Edits {
		a, b := splitWords(old[lines.Start:lines.End]), splitWords(lines.New)
		for _, e := range a.compare(b) {
			e.Start += lines.Start
			e.End += lines.Start
			edits = append(edits, narrow(old, e, isLetter))
		}
	}
	return edits
}

// narrow leaves out of an edit the characters at its ends that stay, as far as they are shareable.
func narrow(old string, e linediff.Edit, shareable func(rune) bool) linediff.Edit {
	for e.Start < e.End && e.New != "" {
		char := e.New[:characterLen(e.New)]
		first, _ := utf8.DecodeRuneInString(char)
		rest, same := strings.CutPrefix(old[e.Start:e.End], char)
		if !same || !shareable(first) || !startsCharacter(rest) {
			break
		}
		e.Start += len(char)
		e.New = e.New[len(char):]
	}
	for e.Start < e.End && e.New != "" {
		char := lastCharacter(e.New)
		first, _ := utf8.DecodeRuneInString(char)
		if !strings.HasSuffix(old[e.Start:e.End], char) || !shareable(first) || !startsCharacter(char) {
			break
		}
		e.End -= len(char)
		e.New = e.New[:len(e.New)-len(char)]
	}
	return e
}

func lastCharacter(text string) string {
	for at := len(text); ; {
		_, size := utf8.DecodeLastRuneInString(text[:at])
		at -= size
		if at == 0 || startsCharacter(text[at:]) {
			return text[at:]
		}
	}
}

func isLetter(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

// words is a text that is split into words, and single units between them.
type words struct {
	text string
	// lines has one line for each word, so that a diff of lines compares words.
	lines string
	// starts holds each word's offset in text, and then the length of text.
	starts []int
}

func splitWords(text string) words {
	w := words{text: text}
	var lines strings.Builder
	var previous rune
	for u := range units(text) {
		first, _ := utf8.DecodeRuneInString(text[u.start:])
		// Three dots are one word, since they may stand for an ellipsis.
		continues := (isLetter(first) && isLetter(previous)) || (first == '.' && previous == '.')
		previous = first
		if !continues {
			if u.start > 0 {
				lines.WriteByte('\n')
			}
			w.starts = append(w.starts, u.start)
		}
		// A mark keeps the diff from pairing a trailing blank with one between words. Blanks at the
		// very end may be either, since the file's line may go on, so they get a mark of their own.
		switch {
		case u.folded == "" && u.end == len(text):
			lines.WriteString("<last>")
		case u.folded == "":
			lines.WriteString("<dropped>")
		}
		lines.WriteString(strings.TrimSuffix(text[u.start:u.end], "\n"))
	}
	if text != "" {
		lines.WriteByte('\n')
	}
	w.lines = lines.String()
	w.starts = append(w.starts, len(text))
	return w
}

// compare returns the edits that turn a's text into b's. Two with only blanks between them
// become one, since a blank between two new words is no context.
func (a words) compare(b words) []linediff.Edit {
	var edits []linediff.Edit
	var inA, inB, seen, newStart int
	for _, e := range linediff.Compare(a.lines, b.lines).Edits {
		kept := strings.Count(a.lines[seen:e.Start], "\n")
		seen = e.End
		start := a.starts[inA+kept]
		last := len(edits) - 1
		if last >= 0 && strings.Trim(a.text[edits[last].End:start], " \t") == "" {
			start = edits[last].Start
			edits = edits[:last]
		} else {
			newStart = b.starts[inB+kept]
		}
		inA += kept + strings.Count(a.lines[e.Start:e.End], "\n")
		inB += kept + strings.Count(e.New, "\n")
		edits = append(edits, linediff.Edit{Start: start, End: a.starts[inA], New: b.text[newStart:b.starts[inB]]})
	}
	return edits
}
