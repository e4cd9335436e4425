package turn

import (
	"fmt"
	"io"
	"strings"

	"github.com/troupe/troupe/internal/base/term"
)

// anchorBytes is how much of the output that was printed last is looked for in the call's result.
const anchorBytes = 256

// shown is what has been printed of a running command's output.
type shown struct {
	// end is the offset that follows it, and anchor is its last bytes.
	end    int64
	anchor string
}

// rest returns what a call's result has after the output that was printed. It reports false
// if the result lacks that place, as when its middle was cut out.
func (s shown) rest(result string) (string, bool) {
	if s.end <= int64(len(result)) && strings.HasSuffix(result[:s.end], s.anchor) {
		return result[s.end:], true
	}
	i := strings.LastIndex(result, s.anchor)
	if i < 0 {
		return "", false
	}
	return result[i+len(s.anchor):], true
}

// output prints the next piece of a running command's output.
func (p *printer) output(e entry) {
	key := callKey{e.Session, e.Call}
	p.nameCall(e)
	s := p.shown[key]
	if e.Offset > s.end {
		p.note(e.indent() + p.style.Dim("  … "+term.Count(int(e.Offset-s.end), "byte")))
		s.anchor = ""
	}
	p.writeOutput(e.indent(), e.Text)

	s.end = e.Offset + int64(len(e.Text))
	s.anchor += e.Text
	s.anchor = strings.Clone(s.anchor[max(0, len(s.anchor)-anchorBytes):])
	if p.shown == nil {
		p.shown = map[callKey]shown{}
	}
	p.shown[key] = s
}

// finishOutput prints what the result of a call adds to its live output. It reports false if
// there was none, or if that cannot be told.
func (p *printer) finishOutput(e entry) bool {
	key := callKey{e.Session, e.Call}
	s, live := p.shown[key]
	if !live {
		return false
	}
	delete(p.shown, key)
	rest, found := s.rest(e.Output)
	if strings.TrimSpace(rest) != "" {
		p.nameCall(e)
		p.writeOutput(e.indent(), rest)
	}
	p.endOutputLine()
	return found
}

// writeOutput writes a command's output to stderr, indented and without empty lines. Of a line
// that redraws itself, such as a progress bar, only the last state in text is written.
func (p *printer) writeOutput(indent, text string) {
	p.endLine()
	var out strings.Builder
	for line := range strings.Lines(text) {
		ends := strings.HasSuffix(line, "\n") || strings.HasSuffix(line, "\r")
		line = strings.TrimRight(line, "\r\n")
		redrawn := strings.LastIndexByte(line, '\r')
		if redrawn >= 0 && p.outputOpen {
			out.WriteByte('\n')
			p.outputOpen = false
		}
		line = line[redrawn+1:]
		if line != "" {
			if !p.outputOpen {
				out.WriteString(indent)
				line = "  " + line
			}
			out.WriteString(p.style.Dim(term.Clean(line)))
			p.outputOpen = true
		}
		if ends && p.outputOpen {
			out.WriteByte('\n')
			p.outputOpen = false
		}
	}
	_, _ = io.WriteString(p.stderr, out.String()) // There is nowhere to report that stderr has failed.
}

func (p *printer) endOutputLine() {
	if p.outputOpen {
		p.outputOpen = false
		fmt.Fprintln(p.stderr)
	}
}
