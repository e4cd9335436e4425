package lifecycle

import (
	"hash/fnv"
	"io"
)

// pollsPerRepeat multiplies limits.repeats for calls that repeat with changing results.
// Those may be polling for a change, but may also be a loop that prints the time.
const pollsPerRepeat = 4

// Streak counts consecutive steps that have the same digest.
type Streak struct {
	Digest uint64
	Length int
}

func (s Streak) extend(digest uint64) Streak {
	if digest != s.Digest {
		return Streak{digest, 1}
	}
	return Streak{digest, s.Length + 1}
}

func digestOf(texts ...string) uint64 {
	h := fnv.New64a()
	for _, text := range texts {
		_, _ = io.WriteString(h, text) // a hash never fails
	}
	return h.Sum64()
}
