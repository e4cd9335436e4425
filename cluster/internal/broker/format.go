package broker

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"regexp"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"
	"github.com/nats-io/nats-server/v2/server"
)

// This file reads the server's files, for which it exports no checker. Tests run
// it on files that the server wrote, so an upgrade that changes them is noticed.
//
// A block is a run of records, with integers in little-endian order:
//
//	length u32 | seq u64 | time u64 | subject length u16 | subject |
//	[header length u32 | header] | data | checksum u64
//
// The checksum covers all but the three lengths.
const (
	recordHead   = 22
	checksumSize = 8

	hasHeaderBit = 1 << 31       // In the length.
	removedBits  = 1<<63 | 1<<62 // In the sequence: erased, or a tombstone.

	sectorSize = 512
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

// A block reads one file of a stream or of a Raft log.
type block struct {
	hash hash.Hash64
	raft bool
}

func newBlock(store string, index int, raft bool) block {
	return block{keyedHash(fmt.Sprintf("%s-%d", store, index)), raft}
}

// scan visits the sound records in data, and returns the length of those at the
// start. It reports whether they resume after a flaw that no torn write explains.
func (b block) scan(data []byte, visit func(record)) (sound int, resumes bool) {
	sound = b.run(data, 0, visit)
	for at := sound + 1; at < len(data); at++ {
		if _, ok := b.parse(data[at:]); ok {
			// A stream's tail is not synced, and a power cut can leave any of its
			// sectors unwritten.
			if !b.raft && hasBlankSector(data, sound, at) {
				break
			}
			resumes, at = true, b.run(data, at, visit)
		}
	}
	return sound, resumes
}

// run visits records from at on, and returns where they end.
func (b block) run(data []byte, at int, visit func(record)) int {
	for r, ok := b.parse(data[at:]); ok; r, ok = b.parse(data[at:]) {
		visit(r)
		at += r.size
	}
	return at
}

// hasBlankSector reports whether a sector that ends in (start, end] is all zeros,
// as far as it lies after start.
func hasBlankSector(data []byte, start, end int) bool {
	for at := start; at < end; {
		next := at - at%sectorSize + sectorSize
		if next <= end && len(bytes.TrimLeft(data[at:next], "\x00")) == 0 {
			return true
		}
		at = next
	}
	return false
}

// parse reads the record at the start of data.
func (b block) parse(data []byte) (record, bool) {
	if len(data) < recordHead+checksumSize {
		return record{}, false
	}
	size, subjectEnd := int(le.Uint32(data)&^hasHeaderBit), recordHead+int(le.Uint16(data[20:]))
	seq := le.Uint64(data[4:])
	// No log has 2^48 entries, which spares hashing most noise.
	if size > len(data) || subjectEnd+checksumSize > size || seq&^removedBits >= 1<<48 {
		return record{}, false
	}
	body, ok := b.body(data[subjectEnd:size-checksumSize], le.Uint32(data)&hasHeaderBit != 0, subjectEnd > recordHead)
	if !ok {
		return record{}, false
	}
	b.hash.Reset()
	b.hash.Write(data[4:20])
	b.hash.Write(data[recordHead:subjectEnd])
	b.hash.Write(body)
	return record{size, seq &^ removedBits, seq&removedBits != 0}, b.hash.Sum64() == le.Uint64(data[size-checksumSize:])
}

// body returns what the checksum covers of the rest of a record, and checks the
// lengths that it does not cover.
func (b block) body(rest []byte, hasHeader, hasSubject bool) ([]byte, bool) {
	if !hasHeader {
		// Raft's entries have no subject. Of messages, only barriers lack a
		// header, and they have no data.
		return rest, b.raft && !hasSubject || !b.raft && len(rest) == 0
	}
	if len(rest) < 4 {
		return nil, false
	}
	return rest[4:], bytes.Index(rest[4:], []byte("\r\n\r\n"))+4 == int(le.Uint32(rest))
}

var snapshotName = regexp.MustCompile(`^snap\.\d+\.\d+$`)

type snapshot struct {
	index uint64
	// lastMessage is 0 in a snapshot of the metadata.
	lastMessage uint64
}

// parseSnapshot reads a Raft group's snapshot:
//
//	term u64 | index u64 | peers length u32 | peers | state | checksum u64
func parseSnapshot(group string, data []byte) (snapshot, bool) {
	const head = 20
	end := len(data) - checksumSize
	if end < head {
		return snapshot{}, false
	}
	h := keyedHash(group)
	h.Write(data[:end])
	if h.Sum64() != le.Uint64(data[end:]) {
		return snapshot{}, false
	}
	s := snapshot{index: le.Uint64(data[8:])}
	if state, err := server.DecodeStreamState(data[head+int(le.Uint32(data[16:])) : end]); err == nil {
		s.lastMessage = state.LastSeq
	}
	return s, true
}
