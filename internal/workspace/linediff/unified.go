package linediff

import (
	"fmt"
	"strings"
)

// DefaultContext is how many unchanged lines git shows around a change.
const DefaultContext = 3

// Hunks prints d as the hunks of a unified diff, with context unchanged lines
// around each change. It stops before the hunk that would pass limit bytes, so
// that what it returns still parses, and reports whether it printed all.
func (d Diff) Hunks(context, limit int) (text string, complete bool) {
	context = max(0, min(context, len(d.before)))
	var out strings.Builder
	// oldLine and newLine count the lines of each text, up to the byte offset counted in the old one.
	var counted, oldLine, newLine int
	for edits := d.Edits; len(edits) > 0; {
		// Edits whose context would touch share a hunk.
		size := 1
		for size < len(edits) && countLines(d.before[edits[size-1].End:edits[size].Start]) <= 2*context {
			size++
		}
		start := linesBack(d.before, edits[0].Start, context)
		end := linesForward(d.before, edits[size-1].End, context)
		skipped := countLines(d.before[counted:start])
		oldLine += skipped
		newLine += skipped

		h := hunk{room: limit - out.Len()}
		at := start
		for _, e := range edits[:size] {
			h.write(' ', d.before[at:e.Start])
			h.write('-', d.before[e.Start:e.End])
			h.write('+', e.New)
			at = e.End
		}
		h.write(' ', d.before[at:end])
		header := fmt.Sprintf("@@ -%s +%s @@\n", lineRange(oldLine, h.oldLines), lineRange(newLine, h.newLines))
		if len(header) > h.room {
			return out.String(), false
		}
		out.WriteString(header)
		out.Write(h.body)
		counted = end
		oldLine += h.oldLines
		newLine += h.newLines
		edits = edits[size:]
	}
	return out.String(), true
}

type hunk struct {
	body               []byte
	oldLines, newLines int
	room               int // negative once the body has been cut
}

func (h *hunk) write(mark byte, lines string) {
	for line := range strings.Lines(lines) {
		if !strings.HasSuffix(line, "\n") {
			line += "\n\\ No newline at end of file\n"
		}
		h.room -= 1 + len(line)
		if h.room < 0 {
			return
		}
		h.body = append(append(h.body, mark), line...)
		if mark != '+' {
			h.oldLines++
		}
		if mark != '-' {
			h.newLines++
		}
	}
}

// lineRange names count lines that follow the first skipped ones.
func lineRange(skipped, count int) string {
	switch count {
	case 0:
		return fmt.Sprint(skipped, ",0")
	case 1:
		return fmt.Sprint(skipped + 1)
	}
	return fmt.Sprint(skipped+1, ",", count)
}

// linesBack returns the offset of the line that is this many lines before the offset at.
func linesBack(text string, at, lines int) int {
	for ; lines > 0 && at > 0; lines-- {
		at = strings.LastIndexByte(text[:at-1], '\n') + 1
	}
	return at
}

// linesForward returns the offset of the line that is this many lines after the offset at.
func linesForward(text string, at, lines int) int {
	for ; lines > 0 && at < len(text); lines-- {
		_, rest, _ := strings.Cut(text[at:], "\n")
		at = len(text) - len(rest)
	}
	return at
}
