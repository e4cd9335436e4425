package broker

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"regexp"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
)

// This file reads the server's Raft files, for which it exports no checker. Tests run
// it on files that the server wrote, so an upgrade that changes them is noticed.
//
// A block is a run of records, with integers in little-endian order:
//
//	length u32 | seq u64 | time u64 | 0 u16 | data | checksum u64
//
// The checksum covers the sequence, the time and the data.
const (
	recordHead   = 22
	checksumSize = 8

	removedBits = 1<<63 | 1<<62 // In the sequence: erased, or a tombstone.
)

var le = binary.LittleEndian

func keyedHash(key string) hash.Hash64 {
	sum := sha256.Sum256([]byte(key))
	h, _ := highwayhash.New64(sum[:]) // Fails only for a key of another size.
	return h
}

func blockIndex(file string) (int, bool) {
	digits, ok := strings.CutSuffix(file[strings.LastIndexByte(file, '/')+1:], ".blk")
	index, err := strconv.Atoi(digits)
	return index, ok && err == nil
}

type record struct {
	size    int
	seq     uint64
	removed bool
}

// A block reads one file of a Raft log.
type block struct{ hash hash.Hash64 }

func newBlock(group string, index int) block {
	return block{keyedHash(fmt.Sprintf("%s-%d", group, index))}
}

// scan visits the sound records at the start of data, and returns their length. It
// reports whether records resume after a flaw, which no torn write explains.
func (b block) scan(data []byte, visit func(record)) (sound int, resumes bool) {
	for r, ok := b.parse(data); ok; r, ok = b.parse(data[sound:]) {
		visit(r)
		sound += r.size
	}
	for at := sound + 1; at < len(data); at++ {
		if _, ok := b.parse(data[at:]); ok {
			return sound, true
		}
	}
	return sound, false
}

// parse reads the record at the start of data.
func (b block) parse(data []byte) (record, bool) {
	if len(data) < recordHead+checksumSize || le.Uint16(data[20:]) != 0 {
		return record{}, false
	}
	size := int(le.Uint32(data))
	seq := le.Uint64(data[4:])
	if size < recordHead+checksumSize || size > len(data) {
		return record{}, false
	}
	// No log has 2^48 entries, which spares hashing most noise.
	if seq&^removedBits >= 1<<48 {
		return record{}, false
	}
	b.hash.Reset()
	b.hash.Write(data[4:20])
	b.hash.Write(data[recordHead : size-checksumSize])
	r := record{size: size, seq: seq &^ removedBits, removed: seq&removedBits != 0}
	return r, b.hash.Sum64() == le.Uint64(data[size-checksumSize:])
}

var snapshotName = regexp.MustCompile(`^snap\.\d+\.\d+$`)

// parseSnapshot returns the last entry that a Raft group's snapshot covers:
//
//	term u64 | index u64 | peers length u32 | peers | state | checksum u64
func parseSnapshot(group string, data []byte) (index uint64, ok bool) {
	const head = 20
	end := len(data) - checksumSize
	if end < head {
		return 0, false
	}
	h := keyedHash(group)
	h.Write(data[:end])
	return le.Uint64(data[8:]), h.Sum64() == le.Uint64(data[end:])
}
