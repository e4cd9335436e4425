package gitignore

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/base/safefile"
)

// The layout is that of gitformat-index(5), versions 2 to 4.
const (
	// statSize is what precedes an entry's object name.
	statSize = 40
	// extendedFlag says that an entry has a second field of flags.
	extendedFlag = 0x4000
	// maxIndexBytes bounds the memory that the names of one index take.
	maxIndexBytes = 256 << 20
	// maxName is more than any system allows a path.
	maxName = 64 << 10
	// nameOverhead is the memory that a name takes beyond its bytes.
	nameOverhead = 16
)

var errBadIndex = errors.New("the index is damaged, too large or of an unknown version")

// readIndex returns the paths in an index file, and in the shared index that it may
// be split from.
func readIndex(f *os.File, size int64, hashSize int) ([]string, error) {
	r := newIndexReader(f, size, hashSize)
	names := r.entries()
	if !r.findExtension("link") {
		return names, r.err
	}
	sharedName := fmt.Sprintf("sharedindex.%x", r.take(hashSize))
	file, info, err := safefile.Open(filepath.Join(filepath.Dir(f.Name()), sharedName), 0)
	if err != nil {
		return names, r.err // The name is all zeros if there is no shared index.
	}
	defer file.Close()
	shared := newIndexReader(file, info.Size(), hashSize)
	inherited := shared.entries()
	r.eraseDeleted(inherited)
	// An entry that replaces a shared one has no name of its own.
	names = slices.DeleteFunc(append(names, inherited...), func(name string) bool { return name == "" })
	return names, errors.Join(r.err, shared.err)
}

// An indexReader keeps its first error, and gives zeros from then on.
type indexReader struct {
	in       *bufio.Reader
	hashSize int
	scratch  [64]byte
	err      error
}

func newIndexReader(f *os.File, size int64, hashSize int) *indexReader {
	body := io.LimitReader(f, size-int64(hashSize)) // without the checksum
	return &indexReader{in: bufio.NewReaderSize(body, maxName), hashSize: hashSize}
}

// take returns the next n bytes, which are valid until the next call.
func (r *indexReader) take(n int) []byte {
	if r.err == nil {
		_, r.err = io.ReadFull(r.in, r.scratch[:n])
	}
	if r.err != nil {
		clear(r.scratch[:])
	}
	return r.scratch[:n]
}

func (r *indexReader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }

func (r *indexReader) uint64() uint64 { return binary.BigEndian.Uint64(r.take(8)) }

func (r *indexReader) entries() (names []string) {
	signature := string(r.take(4))
	version := r.uint32()
	if signature != "DIRC" || version < 2 || version > 4 {
		r.err = errBadIndex
	}
	var name string
	room := maxIndexBytes
	for count := r.uint32(); count > 0 && r.err == nil; count-- {
		name = r.entry(version, name)
		names = append(names, name)
		room -= len(name) + nameOverhead
		if room < 0 {
			r.err = errBadIndex
		}
	}
	return names
}

func (r *indexReader) entry(version uint32, previous string) string {
	r.take(statSize)
	r.take(r.hashSize)
	flags := binary.BigEndian.Uint16(r.take(2))
	size := statSize + r.hashSize + 2
	if flags&extendedFlag != 0 {
		r.take(2)
		size += 2
	}
	if version == 4 { // A name is stored as a prefix of the previous one, plus a suffix.
		keep := len(previous) - r.varint()
		if keep < 0 {
			r.err = errBadIndex
			return ""
		}
		return previous[:keep] + r.name()
	}
	name := r.name()
	r.take(7 - (size+len(name))%8) // With the name's NUL, this pads the entry to 8 bytes.
	return name
}

func (r *indexReader) name() string {
	name, err := r.in.ReadSlice(0)
	if err != nil {
		r.err = err
		return ""
	}
	return string(name[:len(name)-1])
}

// varint reads git's encoding of offsets, in which each further byte also adds one.
func (r *indexReader) varint() int {
	b := r.take(1)[0]
	n := int(b & 0x7f)
	for b&0x80 != 0 && n < maxName {
		b = r.take(1)[0]
		n = (n+1)<<7 | int(b&0x7f)
	}
	return n
}

// findExtension moves to the body of an extension, if there is one with the signature.
func (r *indexReader) findExtension(signature string) bool {
	for r.err == nil {
		if _, err := r.in.Peek(1); errors.Is(err, io.EOF) {
			return false
		}
		found := string(r.take(4)) == signature
		size := r.uint32()
		if found || r.err != nil {
			return found
		}
		_, r.err = r.in.Discard(int(size))
	}
	return false
}

// eraseDeleted empties the names that a split index's first bitmap marks. That is in
// the EWAH encoding: a marker word gives a run of equal words, and a count of the
// plain words after it.
func (r *indexReader) eraseDeleted(names []string) {
	r.uint32() // the number of bits
	var bit int
	for words := int(r.uint32()); words > 0 && r.err == nil; {
		marker := r.uint64()
		run := int(uint32(marker>>1)) * 64 // in bits
		plain := int(marker >> 33)
		end := min(bit+run, len(names))
		if marker&1 != 0 {
			clear(names[bit:end])
		}
		bit = end
		for i := 0; i < plain && r.err == nil; i++ {
			word := r.uint64()
			for end := min(bit+64, len(names)); bit < end; bit++ {
				if word&1 != 0 {
					names[bit] = ""
				}
				word >>= 1
			}
		}
		words -= 1 + plain
	}
}
