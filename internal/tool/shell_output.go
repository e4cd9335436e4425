package tool

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/outputs"
)

const cutNote = "\n[Output truncated: %d of %d bytes left out here. %s]\n"

// capturedLimits is how many times its limit a capture holds in memory.
const capturedLimits = 4

// A capture keeps the head and the tail of a command's output, in memory that
// depends only on limit. Once the output is too long for that, all of it goes to a file too.
type capture struct {
	limit  int
	folder outputs.Folder
	marker string // names the file, if a later host may go on with it
	kept   []byte // the first limit bytes, and then the latest ones
	total  int64

	file    *outputs.File // nil until it is needed, and after close
	pending []byte        // what has yet to be written to it
	saved   outputs.Kept
}

func (env *Env) newCapture() *capture {
	c := &capture{limit: env.MaxOutput, folder: env.Outputs}
	if env.Durable {
		c.marker = env.Processes.Marker()
	}
	return c
}

// Skip stands for the middle of a long output, which a replay leaves out.
func (c *capture) Skip(n int64) {
	c.startFile()
	c.file.Add(cleanOutput(c.pending))
	c.pending = c.pending[:0]
	c.file.Skip(n)
	c.total += n
}

func (c *capture) Write(p []byte) (int, error) {
	c.total += int64(len(p))
	c.kept = append(c.kept, p...)
	if c.file != nil {
		c.save(p)
	}
	if len(c.kept) > capturedLimits*c.limit {
		c.startFile()
		c.kept = append(c.kept[:c.limit], c.kept[len(c.kept)-c.limit:]...)
	}
	return len(p), nil
}

// startFile begins the file with the output so far, unless it has been begun.
func (c *capture) startFile() {
	switch {
	case c.file != nil:
		return
	case c.marker != "":
		c.file = c.folder.Open(c.marker)
	default:
		c.file = c.folder.Create()
	}
	c.save(c.kept)
}

func (c *capture) save(p []byte) {
	if c.file.Stopped() {
		return
	}
	c.pending = append(c.pending, p...)
	n := wholeLength(c.pending)
	c.file.Add(cleanOutput(c.pending[:n]))
	c.pending = append(c.pending[:0], c.pending[n:]...)
}

// close ends the file, if one is open.
func (c *capture) close() {
	if c.file != nil {
		c.file.Add(cleanOutput(c.pending))
		c.saved = c.file.Close()
		c.file = nil
	}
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
	metadata.OutputPath = c.saved.Path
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
	c.startFile()
	c.close()
	half := max(room-len(fmt.Sprintf(cutNote, c.total, c.total, c.saved.Note)), 0) / 2
	head, headSize := c.end(half, func(n int) []byte { return c.kept[:c.runeStart(n, -1)] })
	tail, tailSize := c.end(half, func(n int) []byte { return c.kept[c.runeStart(len(c.kept)-n, 1):] })
	return head + fmt.Sprintf(cutNote, c.total-int64(headSize+tailSize), c.total, c.saved.Note) + tail, true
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
