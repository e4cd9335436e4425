package lifecycle

import (
	"encoding/json"
	"hash/fnv"
	"io"
)

// pollsPerRepeat multiplies limits.repeats for calls that repeat with changing results.
// Those may be polling for a change, but may also be a loop that prints the time.
const pollsPerRepeat = 4

// maxCanonicalBytes bounds the arguments that are parsed to detect a loop, since replay pays for that too.
const maxCanonicalBytes = 4 << 10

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

// canonical returns a call's arguments without the blanks and the order of their keys, which
// do not make it another call.
func canonical(arguments string) string {
	if len(arguments) > maxCanonicalBytes {
		return arguments
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(arguments), &members); err != nil {
		return arguments
	}
	sorted, _ := json.Marshal(members) // They have just been parsed.
	return string(sorted)
}

func digestOf(texts ...string) uint64 {
	h := fnv.New64a()
	for _, text := range texts {
		_, _ = io.WriteString(h, text) // a hash never fails
	}
	return h.Sum64()
}
