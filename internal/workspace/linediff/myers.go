package linediff

import "iter"

// maxWork bounds the length of the sequences times the depth of a search, and so
// the time of a comparison.
const maxWork = 1 << 27

// A box is the part a[x0:x1], b[y0:y1] of a comparison.
type box struct{ x0, y0, x1, y1 int }

// empty reports whether either sequence has nothing left in the box.
func (b box) empty() bool { return b.x0 >= b.x1 || b.y0 >= b.y1 }

// commonSubsequence yields the pairs of places at which a and b agree, in no
// order. It is the linear-space method of Myers' "An O(ND) Difference Algorithm
// and Its Variations": search from both ends, and divide where the two meet. A
// search that gets too deep divides at its furthest point instead, so the result
// is then long but may not be the longest.
func commonSubsequence(a, b []int32) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		total := len(a) + len(b)
		depth := min(total/2+1, maxWork/max(total, 1))
		forward, backward := newFrontier(depth, 1), newFrontier(depth, -1)
		for todo := []box{{0, 0, len(a), len(b)}}; len(todo) > 0; {
			at := todo[len(todo)-1]
			todo = todo[:len(todo)-1]
			// Match the equal elements at the start of the box, and then at its end.
			for !at.empty() && a[at.x0] == b[at.y0] {
				if !yield(at.x0, at.y0) {
					return
				}
				at.x0++
				at.y0++
			}
			for !at.empty() && a[at.x1-1] == b[at.y1-1] {
				at.x1--
				at.y1--
				if !yield(at.x1, at.y1) {
					return
				}
			}
			if !at.empty() {
				x, y := divide(a[at.x0:at.x1], b[at.y0:at.y1], forward, backward, depth)
				x += at.x0
				y += at.y0
				todo = append(todo, box{at.x0, at.y0, x, y}, box{x, y, at.x1, at.y1})
			}
		}
	}
}

// divide returns a point strictly between the corners that a short path from a to
// b passes. The two differ in their first elements and in their last.
func divide(a, b []int32, forward, backward *frontier, depth int) (x, y int) {
	forward.reset()
	backward.reset()
	for range depth {
		forward.advance(a, b)
		if x, y, met := forward.meet(backward, len(a), len(b)); met {
			return x, y
		}
		backward.advance(a, b)
		if x, y, met := backward.meet(forward, len(a), len(b)); met {
			return len(a) - x, len(b) - y
		}
	}
	x, y = forward.furthest()
	if backX, backY := backward.furthest(); backX+backY > x+y {
		return len(a) - backX, len(b) - backY
	}
	return x, y
}

// unreached marks a diagonal that no path of the present length ends on.
const unreached = -1

// A frontier is where the paths with a given number of edits end. It counts x and
// y from its own corner.
type frontier struct {
	direction int   // 1 from the start, or -1 from the end
	edits     int   // only diagonals of this parity are current
	reach     []int // the furthest x on each diagonal k = x-y, at middle+k
	middle    int
}

func newFrontier(depth, direction int) *frontier {
	return &frontier{direction: direction, reach: make([]int, 2*depth+1), middle: depth}
}

func (f *frontier) reset() {
	f.edits = 0
	f.reach[f.middle] = 0
}

// advance allows one more edit, and follows the equal elements after it.
func (f *frontier) advance(a, b []int32) {
	firstA, firstB := 0, 0
	if f.direction < 0 {
		firstA, firstB = len(a)-1, len(b)-1
	}
	f.edits++
	for k := -f.edits; k <= f.edits; k += 2 {
		x := unreached
		if k > -f.edits {
			if left := f.reach[f.middle+k-1]; left != unreached && left < len(a) {
				x = left + 1
			}
		}
		if k < f.edits {
			if above := f.reach[f.middle+k+1]; above-k <= len(b) {
				x = max(x, above)
			}
		}
		// Follow the diagonal while the elements are equal.
		for x != unreached && x < len(a) && x-k < len(b) {
			if a[firstA+f.direction*x] != b[firstB+f.direction*(x-k)] {
				break
			}
			x++
		}
		f.reach[f.middle+k] = x
	}
}

// meet returns a point of f that the search from the other corner has passed.
func (f *frontier) meet(other *frontier, width, height int) (x, y int, met bool) {
	if (width-height-f.edits-other.edits)%2 != 0 {
		return 0, 0, false
	}
	for k := f.edits; k >= -f.edits; k -= 2 {
		opposite := width - height - k
		if opposite < -other.edits || opposite > other.edits {
			continue
		}
		x, otherX := f.reach[f.middle+k], other.reach[other.middle+opposite]
		if x != unreached && otherX != unreached && x+otherX >= width {
			return x, x - k, true
		}
	}
	return 0, 0, false
}

func (f *frontier) furthest() (x, y int) {
	for k := -f.edits; k <= f.edits; k += 2 {
		if reach := f.reach[f.middle+k]; reach != unreached && 2*reach-k > x+y {
			x, y = reach, reach-k
		}
	}
	return x, y
}
