package tool

import (
	"bufio"
	"bytes"
	"io"
	"regexp"
)

// text returns what read and grep see of a file at or below t. Kept output is often one long
// line of JSON, of which they would show only the start, so its long lines are wrapped.
func (t *target) text(file io.Reader) io.Reader {
	if !t.kept {
		return file
	}
	return &wrapper{source: bufio.NewReaderSize(file, 16<<10)}
}

// wrapMark ends each piece of a wrapped line but the last.
const wrapMark = "↩"

// A lineMatcher matches the lines of one file in turn, also across the places where they are wrapped.
type lineMatcher struct {
	re      *regexp.Regexp
	wrapped bool
	// before is the previous line, if it goes on in the next and has no match of its own.
	before []byte
}

// match returns the text that matches, and how many lines before this one it begins.
func (m *lineMatcher) match(line []byte) (text []byte, earlier int, ok bool) {
	if !m.wrapped {
		return line, 0, m.re.Match(line)
	}
	before := m.before
	m.before = nil
	line, goesOn := bytes.CutSuffix(line, []byte(wrapMark))
	if m.re.Match(line) {
		return line, 0, true
	}
	if goesOn {
		m.before = bytes.Clone(line)
	}
	if before == nil {
		return nil, 0, false
	}
	before = append(before, line...)
	return before, 1, m.re.Match(before)
}

// wrapper breaks the lines that are longer than maxShownLine, if it can after a comma or a space.
type wrapper struct {
	source *bufio.Reader
	line   bytes.Buffer
}

func (w *wrapper) Read(p []byte) (int, error) {
	for w.line.Len() < len(p) {
		next, err := w.source.Peek(maxShownLine + len("\n"))
		if len(next) == 0 && w.line.Len() == 0 {
			return 0, err
		}
		if len(next) == 0 {
			break
		}
		end := lineEnd(next)
		w.line.Write(next[:end])
		if end < len(next) && next[end-1] != '\n' {
			w.line.WriteString(wrapMark + "\n")
		}
		_, _ = w.source.Discard(end) // They are in the buffer.
	}
	return w.line.Read(p)
}

// lineEnd returns the length of the first line to show of text.
func lineEnd(text []byte) int {
	if i := bytes.IndexByte(text, '\n'); i >= 0 {
		return i + 1
	}
	if len(text) <= maxShownLine {
		return len(text)
	}
	const room = maxShownLine - len(wrapMark)
	for _, separator := range []byte(", ") {
		if i := bytes.LastIndexByte(text[:room], separator); i >= room/2 {
			return i + 1
		}
	}
	return charStart(text, room)
}
