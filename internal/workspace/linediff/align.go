package linediff

import (
	"math/bits"
	"strings"
)

// These figures are git's, so that the counts come out as git's.
const (
	// alwaysFrequent is how many copies make a line frequent in a text of any size.
	alwaysFrequent = 1024
	// neighbourhood is how many lines to each side decide on a frequent line.
	neighbourhood = 100
	// rewriteRatio is how many unmatched lines to each frequent one make a rewrite.
	rewriteRatio = 3
)

// A side is the stretch of one text from its first change to its last.
type side struct {
	starts  []int   // of each line, and the end of the last
	ids     []int32 // equal lines have equal ids
	changed []bool
}

// align marks the lines of old and now that have no match in the other. old and now
// are the texts before and after, without their common first and last lines.
func align(before, after, old, now string) (a, b *side) {
	ids := map[string]int32{}
	a = newSide(old, ids)
	b = newSide(now, ids)
	keptA := a.candidates(occurrences(after, ids), countLines(before))
	keptB := b.candidates(occurrences(before, ids), countLines(after))
	for i, j := range commonSubsequence(a.idsAt(keptA), b.idsAt(keptB)) {
		a.changed[keptA[i]] = false
		b.changed[keptB[j]] = false
	}
	return a, b
}

func newSide(text string, ids map[string]int32) *side {
	s := &side{starts: []int{0}}
	end := 0
	for line := range strings.Lines(text) {
		id, known := ids[line]
		if !known {
			id = int32(len(ids))
			ids[line] = id
		}
		end += len(line)
		s.starts = append(s.starts, end)
		s.ids = append(s.ids, id)
		s.changed = append(s.changed, true)
	}
	return s
}

// occurrences counts the lines of text by their ids.
func occurrences(text string, ids map[string]int32) []int32 {
	counts := make([]int32, len(ids))
	for line := range strings.Lines(text) {
		if id, known := ids[line]; known {
			counts[id]++
		}
	}
	return counts
}

// candidates returns the numbers of the lines that are worth a search for a
// partner, given how often the other text has each. Most edits bring lines that
// the other text lacks, so leaving those out makes the search short. A frequent
// line amid them, such as a blank one, is left out too: pairing it would cut a
// rewritten passage into pieces.
func (s *side) candidates(inOther []int32, totalLines int) (kept []int) {
	roughRoot := 1 << ((bits.Len(uint(totalLines)) + 1) / 2)
	frequent := int32(min(roughRoot, alwaysFrequent))
	for i, id := range s.ids {
		count := inOther[id]
		if count == 0 {
			continue
		}
		if count >= frequent && s.amidRewrite(i, inOther, frequent) {
			continue
		}
		kept = append(kept, i)
	}
	return kept
}

// amidRewrite reports whether a line has unmatched lines on both sides, and many
// more of those than of frequent ones, before the nearest ordinary lines.
func (s *side) amidRewrite(line int, inOther []int32, frequent int32) bool {
	var unmatched, common int
	for _, step := range []int{-1, 1} {
		earlier := unmatched
		common++ // The line itself counts on each side.
		for distance := 1; distance <= neighbourhood; distance++ {
			at := line + step*distance
			if at < 0 || at >= len(s.ids) {
				break
			}
			count := inOther[s.ids[at]]
			if count > 0 && count < frequent {
				break
			}
			if count == 0 {
				unmatched++
			} else {
				common++
			}
		}
		if unmatched == earlier {
			return false
		}
	}
	return unmatched > rewriteRatio*common
}

func (s *side) idsAt(lines []int) []int32 {
	ids := make([]int32, len(lines))
	for i, line := range lines {
		ids[i] = s.ids[line]
	}
	return ids
}

func (s *side) nextUnchanged(line int) int {
	for line < len(s.changed) && s.changed[line] {
		line++
	}
	return line
}
