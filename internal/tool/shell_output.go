package tool

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
)

const cutNote = "\n[Output truncated: %d of %d bytes left out here.]\n"

// terminalCodes matches what drives a terminal and means nothing as text.
var terminalCodes = regexp.MustCompile(strings.Join([]string{
	`\x1b\[[0-?]*[ -/]*[@-~]?`,                  // colours and cursor moves
	`\x1b[\]P^_X][^\x07\x1b\n]*(?:\x07|\x1b\\)`, // titles and links
	`\x1b[ -/]*[0-~]?`,                          // other escapes
	`[\x01-\x08\x0b\x0c\x0e-\x1f\x7f]`,          // controls, other than NUL, tab and line ends
}, "|"))

func cleanOutput(raw []byte) string {
	return cleanText(string(terminalCodes.ReplaceAll(raw, nil)))
}

// A capture keeps the head and the tail of a command's output, in memory that
// depends only on limit.
type capture struct {
	limit int
	kept  []byte // the first limit bytes, and then the latest ones
	total int64
}

func (c *capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	c.kept = append(c.kept, p...)
	if len(c.kept) > 4*c.limit {
		c.kept = append(c.kept[:c.limit], c.kept[len(c.kept)-c.limit:]...)
	}
	return len(p), nil
}

// result returns the output followed by suffix, and then each note as a block
// of its own. The output is cut so that the suffix and the notes fit the limit too.
func (c *capture) result(metadata shellMetadata, suffix string, notes ...string) session.Result {
	room := c.limit - len(suffix)
	for _, note := range notes {
		room -= len("\n") + len(note)
	}
	text, cut := c.text(room)
	metadata.Truncated = cut
	if text == "" {
		text = "(no output)"
	}
	raw, _ := json.Marshal(metadata) // Its fields are all plain values.
	return session.Result{Output: append([]string{text + suffix}, notes...), Metadata: raw}
}

// text returns the cleaned output, with its middle cut out if it exceeds room bytes. The
// note that marks the cut is always whole, even if room is too small for it.
func (c *capture) text(room int) (text string, cut bool) {
	if c.total == int64(len(c.kept)) {
		if text := cleanOutput(c.kept); len(text) <= max(room, 0) {
			return text, false
		}
	}
	half := max(room-len(fmt.Sprintf(cutNote, c.total, c.total)), 0) / 2
	head, headSize := c.end(half, func(n int) []byte { return c.kept[:c.runeStart(n, -1)] })
	tail, tailSize := c.end(half, func(n int) []byte { return c.kept[c.runeStart(len(c.kept)-n, 1):] })
	return head + fmt.Sprintf(cutNote, c.total-int64(headSize+tailSize), c.total) + tail, true
}

// end returns the head or the tail of the output, cleaned, in at most room bytes, and its
// size before cleaning. take returns up to n raw bytes of that end. Cleaning can lengthen
// the text, so end takes fewer bytes until the result fits.
func (c *capture) end(room int, take func(n int) []byte) (text string, size int) {
	for n := min(room, len(c.kept)/2); ; n = size * room / len(text) {
		raw := take(n)
		text = cleanOutput(raw)
		size = len(raw)
		if len(text) <= room {
			return text, size
		}
	}
}

// runeStart moves i, by step, out of the middle of a character.
func (c *capture) runeStart(i, step int) int {
	for range utf8.UTFMax - 1 {
		if i > 0 && i < len(c.kept) && !utf8.RuneStart(c.kept[i]) {
			i += step
		}
	}
	return i
}
