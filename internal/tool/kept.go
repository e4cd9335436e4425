package tool

import (
	"bufio"
	"bytes"
	"io"
	"path/filepath"

	"github.com/troupe/troupe/internal/tool/outputs"
)

// locateKept returns the target if path is in the session's kept output, and nil for any
// ordinary path. It fails for kept output that is out of reach.
func (env *Env) locateKept(path string) (*target, error) {
	t, _, err := env.resolve(path)
	if err != nil || !outputs.MayName(t.real) {
		return nil, err
	}
	own, _, err := follow(env.Outputs.Path())
	if err != nil {
		return nil, fileError(path, err)
	}
	if _, inside := relative(own, t.real); inside && t.info != nil {
		t.kept = true
		return t, nil
	}
	folder := filepath.Dir(t.real)
	ofAnotherSession := filepath.Dir(folder) == filepath.Dir(own)
	ofAnotherNode := filepath.Base(folder) == filepath.Base(own)
	if t.info == nil || ofAnotherSession || ofAnotherNode {
		return nil, failf("The output in %s is no longer available. It is kept for a limited time, only on the machine "+
			"that ran the call, and only for the session that made it. Repeat the call if you need it and that is safe.", path)
	}
	return nil, nil
}

// text returns what read and grep see of a file at or below t. Kept output is often one long
// line of JSON, of which they would show only the start, so its long lines are wrapped.
func (t *target) text(file io.Reader) io.Reader {
	if !t.kept {
		return file
	}
	return &wrapper{source: bufio.NewReaderSize(file, 16<<10)}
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
			w.line.WriteByte('\n')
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
	for _, separator := range []byte(", ") {
		if i := bytes.LastIndexByte(text[:maxShownLine], separator); i >= maxShownLine/2 {
			return i + 1
		}
	}
	return charStart(text, maxShownLine)
}
