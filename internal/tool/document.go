package tool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/base/media"
	"github.com/troupe/troupe/internal/base/text"
	"github.com/troupe/troupe/internal/workspace/linediff"
)

// binaryProbeBytes is how much of a file's text decides whether the file is binary.
const binaryProbeBytes = 4096

var (
	errBinary   = errors.New("it is a binary file; inspect it with a shell command instead")
	errTooLarge = fmt.Errorf("edit handles files of up to %d MiB, before and after the change", maxFileBytes>>20)
)

// isBinary judges a file by the first binaryProbeBytes of its decoded text.
func isBinary(head []byte) bool {
	return bytes.IndexByte(head, 0) >= 0 || media.Type(head) == media.PDF
}

// undecodableError refuses to write char to a file that cannot be decoded whole. Its
// encoding is unknown, and a U+FFFD from the model would overwrite the real bytes.
func undecodableError(char rune) error {
	return fmt.Errorf("it has bytes that cannot be decoded, which are shown as U+FFFD, so writing %q could corrupt it; "+
		"use edit with new text in ASCII, or first convert the file to UTF-8 with a shell command such as iconv", char)
}

// A document is a text file that is being edited. A change is found in the text
// and made in the bytes, so that every byte outside it stays as it is.
type document struct {
	raw []byte
	// decoded still has the file's line endings and invalid bytes.
	decoded string
	// text is what a model sees: LF line endings, and U+FFFD for each run of invalid bytes.
	text string
	// withCR says that text keeps the CR of each CRLF after all, as a character like any other.
	withCR bool
}

func newDocument(raw []byte) (*document, error) {
	decoded := text.Decode(raw)
	if isBinary([]byte(decoded[:min(len(decoded), binaryProbeBytes)])) {
		return nil, errBinary
	}
	return &document{raw: raw, decoded: decoded, text: textOf(decoded, false)}, nil
}

// showCR makes the line endings a part of the text that can be edited.
func (d *document) showCR() {
	d.withCR = true
	d.text = textOf(d.decoded, true)
}

func textOf(decoded string, withCR bool) string {
	valid := strings.ToValidUTF8(decoded, "\uFFFD")
	if withCR {
		return valid
	}
	return strings.ReplaceAll(valid, "\r\n", "\n")
}

// apply returns the file's bytes after edits of its text, which must be in order.
func (d *document) apply(ctx context.Context, edits iter.Seq[linediff.Edit]) ([]byte, error) {
	firstLine, _, hasEnding := strings.Cut(d.decoded, "\n")
	c := cursor{
		out:    text.NewSplicer(d.raw),
		rest:   d.decoded,
		crlf:   hasEnding && strings.HasSuffix(firstLine, "\r") && !d.withCR,
		withCR: d.withCR,
	}
	// The encoding of a file that cannot be decoded whole is unknown, so only ASCII is safe to add.
	onlyASCII := strings.ContainsRune(d.text, utf8.RuneError) && !text.Valid(d.raw)
	for e := range edits {
		if i := strings.IndexFunc(e.New, isNotASCII); onlyASCII && i >= 0 {
			char, _ := utf8.DecodeRuneInString(e.New[i:])
			return nil, undecodableError(char)
		}
		c.keepUntil(e.Start)
		c.replaceUntil(e.End, e.New)
		if c.out.Len() > maxFileBytes {
			return nil, errTooLarge
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return c.out.Finish(), nil
}

func isNotASCII(char rune) bool { return char >= utf8.RuneSelf }

// A cursor moves through a document's text and its decoded form in step.
type cursor struct {
	out    *text.Splicer
	at     int    // the offset in the text
	rest   string // the decoded form from there on
	crlf   bool   // whether the latest line ended in CRLF
	withCR bool   // as in the document
}

// step moves past one character of the text, and reports whether it ended a line.
func (c *cursor) step() (endedLine bool) {
	char, size := utf8.DecodeRuneInString(c.rest)
	switch {
	case strings.HasPrefix(c.rest, "\r\n") && !c.withCR:
		char = '\n'
		size = len("\r\n")
		c.crlf = true
	case char == '\n':
		c.crlf = false
	case startsInvalid(c.rest):
		for startsInvalid(c.rest[size:]) {
			size++
		}
	}
	c.at += utf8.RuneLen(char)
	c.rest = c.rest[size:]
	return char == '\n'
}

func startsInvalid(s string) bool {
	char, size := utf8.DecodeRuneInString(s)
	return char == utf8.RuneError && size == 1
}

// keepUntil copies the file up to the text offset end.
func (c *cursor) keepUntil(end int) {
	before := len(c.rest)
	for c.at < end {
		c.step()
	}
	c.out.Keep(before - len(c.rest))
}

// replaceUntil writes new in place of the file up to the text offset end. Its lines
// end as the replaced ones did, in order, and any further ones as the latest.
func (c *cursor) replaceUntil(end int, new string) {
	before := len(c.rest)
	for line := range strings.Lines(new) {
		if content, ok := strings.CutSuffix(line, "\n"); ok {
			c.skipLine(end)
			if c.crlf {
				line = content + "\r\n"
			}
		}
		c.out.Insert(line)
	}
	for c.at < end {
		c.step()
	}
	c.out.Drop(before - len(c.rest))
}

// skipLine moves past the next line ending, but not past the text offset end.
func (c *cursor) skipLine(end int) {
	for c.at < end {
		endedLine := c.step()
		if endedLine {
			return
		}
	}
}
