package snapshot

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

const (
	// blockSize is the length of the shortest run that a delta looks for.
	blockSize = 32
	// maxStride bounds how fast the search moves through bytes that match nothing.
	maxStride = 31
)

var errBadDelta = errors.New("a delta does not fit its source")

// A source is what deltas copy from. A general compressor with the source as its dictionary
// would do, but its tables forget most of a large one, and take far longer to set up.
type source struct {
	data   []byte
	blocks []uint32 // by hash: where the first such block ends, or 0
}

func newSource(data []byte) *source {
	s := &source{data: data, blocks: make([]uint32, 2<<bits.Len(uint(len(data)/blockSize)))}
	for at := len(data)/blockSize*blockSize - blockSize; at >= 0; at -= blockSize {
		*s.slot(data[at:]) = uint32(at + blockSize)
	}
	return s
}

func (s *source) slot(block []byte) *uint32 {
	var h uint64
	for i := 0; i < blockSize; i += 8 {
		h = (h ^ binary.LittleEndian.Uint64(block[i:])) * 0x9E3779B97F4A7C15
		h ^= h >> 32
	}
	return &s.blocks[h&uint64(len(s.blocks)-1)]
}

// find returns where the source has the block that target begins with, or -1. It tries guess first.
func (s *source) find(target []byte, guess int) int {
	for _, at := range [...]int{guess, int(*s.slot(target)) - blockSize} {
		if at >= 0 && at+blockSize <= len(s.data) && [blockSize]byte(s.data[at:]) == [blockSize]byte(target) {
			return at
		}
	}
	return -1
}

// delta returns the steps that make target: each is some new bytes, and then a run of the source.
func (s *source) delta(target []byte) (delta []byte) {
	step := func(fresh []byte, from, length int) {
		delta = append(binary.AppendUvarint(delta, uint64(len(fresh))), fresh...)
		delta = binary.AppendUvarint(binary.AppendUvarint(delta, uint64(from)), uint64(length))
	}
	// The common end is set aside, since blocks may not find it again in a repetitive text.
	tail := commonSuffix(s.data, target)
	target = target[:len(target)-tail]
	var done, shift int
	for at := 0; at+blockSize <= len(target); {
		from := s.find(target[at:], at+shift)
		if from < 0 {
			at += min((at-done)>>10|1, maxStride) // An odd stride meets every alignment.
			continue
		}
		before := commonSuffix(s.data[:from], target[done:at])
		length := commonPrefix(s.data[from:], target[at:])
		step(target[done:at-before], from-before, before+length)
		shift = from - at
		at += length
		done = at
	}
	step(target[done:], len(s.data)-tail, tail)
	return delta
}

func commonPrefix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

// applyDelta returns the target of a delta, which may have at most maxObject bytes.
func applyDelta(source, delta []byte) (target []byte, err error) {
	number := func(limit int) int {
		n, size := binary.Uvarint(delta)
		if size <= 0 || n > uint64(limit) {
			err = errBadDelta
			return 0
		}
		delta = delta[size:]
		return int(n)
	}
	for len(delta) > 0 {
		fresh := number(maxObject - len(target))
		if fresh > len(delta) {
			return nil, errBadDelta
		}
		target = append(target, delta[:fresh]...)
		delta = delta[fresh:]
		from := number(len(source))
		length := number(min(len(source)-from, maxObject-len(target)))
		if err != nil {
			return nil, err
		}
		target = append(target, source[from:from+length]...)
	}
	return target, nil
}
