package tool

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	escape = 0x1b
	// maxEscape bounds the part of an escape sequence that waits for the next write.
	maxEscape = 64
)

// escapeSequence matches, at the start of a text, what drives a terminal and means nothing as text.
var escapeSequence = regexp.MustCompile("^(?:" + strings.Join([]string{
	`\x1b\[[0-?]*[ -/]*[@-~]?`,                  // colours and cursor moves
	`\x1b[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)`, // titles and links
	`\x1b[ -/]*[0-~]?`,                          // other escapes
}, "|") + ")")

// isControl is true of the control characters other than NUL, tab and line ends.
func isControl(b byte) bool {
	return b == 0x7f || (b < ' ' && b != 0 && b != '\t' && b != '\n' && b != '\r')
}

// cleanOutput removes escape sequences and control characters. A search with the
// expression alone would be far slower than a command can print.
func cleanOutput(raw []byte) string {
	var text strings.Builder
	text.Grow(len(raw))
	for {
		i := slices.IndexFunc(raw, isControl)
		if i < 0 {
			text.Write(raw)
			return cleanText(text.String())
		}
		text.Write(raw[:i])
		length := 1
		if raw[i] == escape {
			length = len(escapeSequence.Find(raw[i:]))
		}
		raw = raw[i+length:]
	}
}

// wholeLength returns the length of raw without a character or an escape sequence that may be incomplete.
func wholeLength(raw []byte) int {
	from := max(0, len(raw)-maxEscape)
	if i := bytes.LastIndexByte(raw[from:], escape); i >= 0 {
		if last := raw[from+i:]; len(escapeSequence.Find(last)) == len(last) {
			return from + i
		}
	}
	if last := charStart(raw, max(0, len(raw)-1)); !utf8.FullRune(raw[last:]) {
		return last
	}
	return len(raw)
}
