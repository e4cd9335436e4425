// Package linediff compares two texts line by line, and prints the result as a
// unified diff. Every diff that Troupe computes itself comes from here.
//
// It guarantees that the edits turn the first text into the second, that equal
// inputs give equal results, and that time and memory grow no faster than the
// texts. The counts are git's. Where several hundred shared lines have moved,
// both settle for a good diff over the shortest, and may then differ.
package linediff

import "strings"

// maxLines bounds the lines of a text that are compared, from its first change
// to its last. A longer stretch is reported as replaced whole.
const maxLines = 500_000

// An Edit replaces whole lines: the bytes from Start to End of the old text.
type Edit struct {
	Start, End int
	New        string
}

// A Diff is the difference between two texts.
type Diff struct {
	// Edits are in order, with at least one unchanged line between any two.
	Edits                []Edit
	Additions, Deletions int

	before string
}

// Compare returns the difference between two texts.
func Compare(before, after string) Diff {
	head, tail := commonLines(before, after)
	old := before[head : len(before)-tail]
	now := after[head : len(after)-tail]
	d := Diff{before: before}
	if old == "" || now == "" || max(countLines(old), countLines(now)) > maxLines {
		d.add(Edit{Start: head, End: head + len(old), New: now})
		return d
	}
	a, b := align(before, after, old, now)
	for i, j := 0, 0; i < len(a.changed) || j < len(b.changed); i, j = i+1, j+1 {
		fromA, fromB := i, j
		i, j = a.nextUnchanged(i), b.nextUnchanged(j)
		d.add(Edit{
			Start: head + a.starts[fromA],
			End:   head + a.starts[i],
			New:   now[b.starts[fromB]:b.starts[j]],
		})
	}
	return d
}

func (d *Diff) add(e Edit) {
	if e.Start == e.End && e.New == "" {
		return
	}
	d.Edits = append(d.Edits, e)
	d.Additions += countLines(e.New)
	d.Deletions += countLines(d.before[e.Start:e.End])
}

// commonLines returns how many bytes of whole lines a and b share at their start,
// and then at their end.
func commonLines(a, b string) (head, tail int) {
	shortest := min(len(a), len(b))
	for head < shortest && a[head] == b[head] {
		head++
	}
	head = strings.LastIndexByte(a[:head], '\n') + 1
	for tail < shortest-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	if beginsLine(a, len(a)-tail) && beginsLine(b, len(b)-tail) {
		return head, tail
	}
	_, whole, _ := strings.Cut(a[len(a)-tail:], "\n")
	return head, len(whole)
}

func beginsLine(text string, at int) bool { return at == 0 || text[at-1] == '\n' }

// countLines includes a last line that has no line feed.
func countLines(text string) int {
	count := strings.Count(text, "\n")
	if !beginsLine(text, len(text)) {
		count++
	}
	return count
}
