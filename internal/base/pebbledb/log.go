package pebbledb

import (
	"encoding/binary"
	"hash/crc32"
)

// Pebble's own reader cannot go on after damage, so logs are parsed here. A log is
// made of blocks, each holding whole chunks, and a record is one chunk or several:
//
//	chunk = crc[4] length[2] type[1] log_number[4] synced_offset[8]? payload
//
// A store's first log has the short headers, without the offset. A log's file may
// have been another log's, so it can end in chunks with another number.
const (
	blockBytes       = 32 << 10
	shortHeaderBytes = 11
	longHeaderBytes  = 19
	// logTrailerBytes is the size of the mark that ends a closed log.
	logTrailerBytes = shortHeaderBytes

	// Each kind of header has four types: a whole record, and its first, middle and last part.
	firstShortType = 5
	firstLongType  = 9
	lastType       = 12
)

// The parts of a record that a chunk may hold, in the order of their types.
const (
	wholeRecord = iota
	firstPart
	_ // a middle part
	lastPart
)

type chunk struct {
	raw          []byte
	headerBytes  int
	begins, ends bool // its record
	synced       int64
}

// parsedLog is all that can be read of a log.
type parsedLog struct {
	records []logRecord
	// holes are the unreadable parts that have a readable chunk after them.
	holes []span
	// end is where the last readable chunk ends.
	end int64
	// garbledEnd means that a chunk of this log follows end, and fails its checksum.
	garbledEnd bool
	// synced is the offset up to which the chunks say that the log was synced.
	synced int64
}

type logRecord struct {
	offset int64
	batch  []byte
}

type span struct{ from, to int64 }

func parseLog(data []byte, number uint64) parsedLog {
	var log parsedLog
	var open *logRecord
	next := 0 // where the next chunk should be
	for at := 0; at < len(data); at++ {
		c, ok := chunkAt(data, at, number)
		if !ok || !intact(c.raw) {
			continue
		}
		if at != next {
			log.holes = append(log.holes, span{int64(next), int64(at)})
			open = nil
		}
		if c.begins {
			open = &logRecord{offset: int64(at)}
		}
		if open != nil {
			open.batch = append(open.batch, c.raw[c.headerBytes:]...)
		}
		if open != nil && c.ends {
			log.records = append(log.records, *open)
			open = nil
		}
		log.synced = max(log.synced, c.synced)
		next = at + len(c.raw)
		log.end = int64(next)
		if left := blockBytes - next%blockBytes; left < c.headerBytes {
			next += left // padding
		}
		at = next - 1
	}
	if next < len(data) {
		_, log.garbledEnd = chunkAt(data, next, number)
	}
	return log
}

// chunkAt returns the chunk at an offset, if a header of this log is there.
func chunkAt(data []byte, at int, number uint64) (c chunk, ok bool) {
	block := data[at:min(len(data), (at/blockBytes+1)*blockBytes)]
	if len(block) < shortHeaderBytes || block[6] < firstShortType || block[6] > lastType {
		return c, false
	}
	c.headerBytes = shortHeaderBytes
	if block[6] >= firstLongType {
		c.headerBytes = longHeaderBytes
	}
	size := c.headerBytes + int(binary.LittleEndian.Uint16(block[4:]))
	if size > len(block) || binary.LittleEndian.Uint32(block[7:]) != uint32(number) {
		return c, false
	}
	if c.headerBytes == longHeaderBytes {
		c.synced = int64(binary.LittleEndian.Uint64(block[shortHeaderBytes:]))
	}
	part := (block[6] - firstShortType) % 4
	c.raw = block[:size]
	c.begins = part == wholeRecord || part == firstPart
	c.ends = part == wholeRecord || part == lastPart
	return c, true
}

// intact checks a chunk's CRC, which is stored masked as in LevelDB.
func intact(chunk []byte) bool {
	crc := crc32.Checksum(chunk[6:], castagnoli)
	return binary.LittleEndian.Uint32(chunk) == (crc>>15|crc<<17)+0xa282ead8
}
