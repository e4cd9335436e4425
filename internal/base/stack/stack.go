// Package stack sizes the stacks of short-lived goroutines that are known to go deep.
//
// It guarantees nothing but speed. A goroutine starts with a small stack, which the runtime
// copies each time that it is outgrown. Copying a deep one three times costs a tenth of a
// turn's CPU, and copying an empty one costs next to nothing.
package stack

// usualBytes is about what an append, a model call or a check against a schema needs.
const usualBytes = 12 << 10

// Grow grows the calling goroutine's stack once. Call it first, while the stack is empty.
func Grow() { _ = readFrame(-1) }

// readFrame gets room for its frame on entry. Returning early saves clearing it.
//
//go:noinline
func readFrame(i int) byte {
	if i < 0 {
		return 0
	}
	var frame [usualBytes]byte
	return frame[i]
}
