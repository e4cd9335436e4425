// Package term shows untrusted text to a person.
//
// It guarantees that what [Clean] and [Line] return holds nothing that a
// terminal acts on. Callers pass all text from a model, a tool or a server
// through one of them, and add styles afterwards.
package term

import (
	"fmt"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	xterm "golang.org/x/term"
	"mvdan.cc/sh/v3/syntax"
)

// Is reports whether a stream is a terminal.
func Is(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && xterm.IsTerminal(int(f.Fd()))
}

// Clean replaces each control character but newline and tab with a visible
// one, and drops carriage returns. It keeps no state, so text may be cleaned in
// pieces.
func Clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\r':
			return -1
		case r < ' ':
			return '␀' + r
		// The ranges override the direction of text, which can disguise a command.
		case unicode.IsControl(r), '\u202a' <= r && r <= '\u202e', '\u2066' <= r && r <= '\u2069':
			return utf8.RuneError
		}
		return r
	}, text)
}

// Line returns text cleaned, on one line, and cut to width characters.
func Line(text string, width int) string {
	var line []rune
	for word := range strings.FieldsSeq(text) {
		if len(line) > 0 {
			line = append(line, ' ')
		}
		for _, r := range word {
			line = append(line, r)
			if len(line) > width {
				return Clean(string(line[:width-1])) + "…"
			}
		}
	}
	return Clean(string(line))
}

// Count returns "1 call" or "2 calls".
func Count(n int, noun string) string {
	switch {
	case n == 1:
		return "1 " + noun
	case strings.HasSuffix(noun, "s"):
		return fmt.Sprintf("%d %ses", n, noun)
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Style colours text. The zero value leaves it plain.
type Style struct{ on bool }

// StyleFor returns colours for a terminal, unless the user has turned them off.
func StyleFor(stream any) Style {
	return Style{Is(stream) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// Bold marks a heading.
func (s Style) Bold(text string) string { return s.paint("1", text) }

// Dim marks a detail.
func (s Style) Dim(text string) string { return s.paint("2", text) }

// Bad marks a failure.
func (s Style) Bad(text string) string { return s.paint("31", text) }

// Good marks a success.
func (s Style) Good(text string) string { return s.paint("32", text) }

// Warn marks what needs attention.
func (s Style) Warn(text string) string { return s.paint("33", text) }

func (s Style) paint(code, text string) string {
	if !s.on || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Word quotes text, if it needs that, as one word of a command to be copied.
func Word(text string) string {
	quoted, err := syntax.Quote(text, syntax.LangBash)
	if err != nil { // No shell can take a NUL.
		return Clean(text)
	}
	return quoted
}
