package lifecycle

import (
	"hash/fnv"
	"io"
)

// pollsPerRepeat is how much longer the same calls may go on if their results
// differ. That is polling for a change, or a loop that prints the time.
const pollsPerRepeat = 4

// Streak is a run of steps that hash alike.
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
