package match

import (
	"fmt"
	"iter"
	"strings"
)

const (
	// maxProbeBytes is how much of old is used to look for its like.
	maxProbeBytes = 16 << 10
	// maxUses bounds the lines of old that one gram counts for, and so the work for a byte.
	maxUses = 4
	// minLikeness is the share of old's grams that the closest lines must have.
	minLikeness = 0.2
	// maxShownLines bounds [Miss.Lines].
	maxShownLines = 20
)

// A Miss is the part of a text that is most like one that it does not hold.
type Miss struct {
	// First is the number of the first of Lines, counting from 1.
	First int
	Lines []string
	// Difference is a sentence on the first line that differs.
	Difference string
}

// Closest returns the lines of text that are most like old, or false if none is like it.
func Closest(text, old string) (Miss, bool) {
	wanted := strings.Split(strings.TrimSuffix(old, "\n"), "\n")
	start, ok := align(text, old[:min(len(old), maxProbeBytes)])
	if !ok {
		return Miss{}, false
	}
	miss := Miss{First: max(start, 0) + 1}
	if start < 0 {
		miss.Difference = "oldString begins before the start of the file."
	}
	i := -start - 1 // the index in wanted of the text's current line
	after := 0      // the lines that follow the difference
	for line := range strings.Lines(text) {
		i++
		if i < 0 {
			continue
		}
		if i >= len(wanted) || (len(miss.Lines) == maxShownLines && after >= maxShownLines/2) {
			break
		}
		line = strings.TrimSuffix(line, "\n")
		openStart := i == 0
		openEnd := i == len(wanted)-1 && !strings.HasSuffix(old, "\n")
		if miss.Difference != "" {
			after++
		} else if !fitsLine(line, wanted[i], openStart, openEnd) {
			miss.Difference = fmt.Sprintf("Line %d %s.", start+i+1, difference(Fold(line), Fold(wanted[i])))
		}
		miss.Lines = append(miss.Lines, line)
		if len(miss.Lines) > maxShownLines {
			miss.Lines = miss.Lines[1:]
			miss.First++
		}
	}
	if miss.Difference == "" && i < len(wanted)-1 {
		miss.Difference = "oldString goes on past the end of the file."
	}
	return miss, true
}

// A gram is a short run of bytes in old.
type gram struct {
	lines []int // of old, that have it
	seen  int   // the latest line of the text that has it, counting from 1
}

// align returns the index of the text's line at which old fits best, which may be negative.
// Each gram that a line shares with a line of old votes for the start that pairs the two.
func align(text, old string) (start int, ok bool) {
	grams := map[uint64]*gram{}
	var sizes []int
	total := 0
	for line := range strings.Lines(old) {
		for key := range gramsOf(line) {
			g := grams[key]
			if g == nil {
				g = &gram{}
				grams[key] = g
			}
			if n := len(g.lines); n == 0 || (n < maxUses && g.lines[n-1] != len(sizes)) {
				g.lines = append(g.lines, len(sizes))
				total++
			}
		}
		sizes = append(sizes, len(strings.TrimSpace(line)))
	}
	votes := make([]float32, strings.Count(text, "\n")+len(sizes)+2)
	best, number := 0, 0
	for line := range strings.Lines(text) {
		number++
		size := len(strings.TrimSpace(line))
		for key := range gramsOf(line) {
			g := grams[key]
			if g == nil || g.seen == number {
				continue
			}
			g.seen = number
			for _, i := range g.lines {
				at := number - i + len(sizes)
				// A very long line has most grams by chance, so a like length counts too.
				votes[at] += 0.5 + 0.5*float32(min(size, sizes[i])+1)/float32(max(size, sizes[i])+1)
				if votes[at] > votes[best] {
					best = at
				}
			}
		}
	}
	return best - len(sizes) - 1, total > 0 && votes[best] >= minLikeness*float32(total)
}

// gramsOf yields each run of three and of eight bytes in a line, ignoring blanks and case. The
// short ones survive a typo, and the long ones tell lines apart that differ only in a number.
func gramsOf(line string) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		var key uint64
		for i := range len(line) {
			b := line[i]
			if b <= ' ' {
				continue
			}
			if 'A' <= b && b <= 'Z' {
				b += 'a' - 'A'
			}
			key = key<<8 | uint64(b)
			if !yield(key&0xFFFFFF) || !yield(key) {
				return
			}
		}
	}
}

// fitsLine reports whether a line of old, which may start or end inside the text's, matches that.
func fitsLine(line, wanted string, openStart, openEnd bool) bool {
	line, wanted = Fold(line), Fold(wanted)
	switch {
	case openStart && openEnd:
		return strings.Contains(line, wanted)
	case openStart:
		return strings.HasSuffix(line, wanted)
	case openEnd:
		return strings.HasPrefix(line, wanted)
	}
	return line == wanted
}
