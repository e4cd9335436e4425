package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// The key space. Numbers in keys are big-endian, so that they sort. All that a
// stream owns shares a prefix, so that one range deletion erases it.
//
//	s STREAM 0 b DIGEST N   chunk N of a blob
//	s STREAM 0 c LAST       a commit, under the sequence number of its last record
//	s STREAM 0 l            the listing
//	s STREAM 0 n NAME       the sequence number of a named record
//	s STREAM 0 s            the state cache
//	l SCOPE 0 TIME STREAM   the order of a list; no value
//	m STREAM                the mark of a mirrored stream
//	r STREAM                the recovery index
//	t STREAM                a tombstone, with the epoch that erased the stream
const (
	blobKind     = 'b'
	commitKind   = 'c'
	listingKind  = 'l'
	nameKind     = 'n'
	snapshotKind = 's'

	streamsPrefix   = 's'
	orderPrefix     = 'l'
	markPrefix      = 'm'
	recoveryPrefix  = 'r'
	tombstonePrefix = 't'
)

func streamPrefix(stream string) []byte {
	key := append(make([]byte, 0, len(stream)+48), streamsPrefix)
	return append(append(key, stream...), 0)
}

func streamKey(stream string, kind byte) []byte { return append(streamPrefix(stream), kind) }

func commitKey(stream string, last uint64) []byte {
	return binary.BigEndian.AppendUint64(streamKey(stream, commitKind), last)
}

func nameKey(stream, name string) []byte { return append(streamKey(stream, nameKind), name...) }

func blobPrefix(stream, digest string) []byte { return append(streamKey(stream, blobKind), digest...) }

func chunkKey(stream, digest string, n uint32) []byte {
	return binary.BigEndian.AppendUint32(blobPrefix(stream, digest), n)
}

func scopePrefix(scope string) []byte { return append(append([]byte{orderPrefix}, scope...), 0) }

func orderKey(scope string, at Position) []byte {
	return append(binary.BigEndian.AppendUint64(scopePrefix(scope), uint64(at.Time)), at.Stream...)
}

func recoveryKey(stream string) []byte { return append([]byte{recoveryPrefix}, stream...) }

func tombstoneKey(stream string) []byte { return append([]byte{tombstonePrefix}, stream...) }

func markKey(stream string) []byte { return append([]byte{markPrefix}, stream...) }

// prefixEnd returns the first key after all that begin with prefix, whose last
// byte is never 0xff.
func prefixEnd(prefix []byte) []byte {
	end := slices.Clone(prefix)
	end[len(end)-1]++
	return end
}

// scan returns an iterator over the keys that begin with prefix.
func (j *Journal) scan(prefix []byte) (*pebble.Iterator, error) {
	return j.db.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: prefixEnd(prefix)})
}

// get returns a copy of key's value.
func (j *Journal) get(key []byte) (value []byte, found bool, err error) {
	value, closer, err := j.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, wrapDamage(err)
	}
	defer closer.Close()
	return slices.Clone(value), true, nil
}

// wrapDamage turns damage that Pebble has found in a file into [ErrCorrupt]. It returns any
// other error as it is.
func wrapDamage(err error) error {
	if err == nil {
		return nil
	}
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		return fmt.Errorf("%w: a part of %s cannot be read (see `troupe repair`)", ErrCorrupt, info.Path)
	}
	return err
}

func appendField[T ~string | ~[]byte](buf []byte, field T) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(field))), field...)
}

// decoder reads back a value that was made of uvarints and appendField. Once a read has set
// malformed, it and all later reads return zero.
type decoder struct {
	rest      []byte
	malformed bool
}

func (f *decoder) fail() { *f = decoder{malformed: true} }

func (f *decoder) number() uint64 {
	n, size := binary.Uvarint(f.rest)
	if size <= 0 {
		f.fail()
		return 0
	}
	f.rest = f.rest[size:]
	return n
}

func (f *decoder) field() []byte {
	n := f.number()
	if n > uint64(len(f.rest)) {
		f.fail()
		return nil
	}
	field := f.rest[:n:n]
	f.rest = f.rest[n:]
	return field
}
