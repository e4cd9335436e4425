package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/restic/chunker"
	"golang.org/x/sys/unix"
)

// A large file is cut where its content says, so an insertion changes only the chunk that it is in.
// These values decide the ids of bases, which every node must agree on. Never change them.
const (
	chunkPolynomial = chunker.Pol(0x3DA3358B4DC173)
	minChunk        = 512 << 10
	maxChunk        = maxFileSize

	chunkEntrySize = sha256.Size + 4
)

// A chunk is one object of a file's content.
type chunk struct {
	key  key
	size int64
}

// A digester turns files into objects. It holds at most two chunks in memory, or one git index.
type digester struct {
	put     func([]byte) (key, error)
	maxSize int64 // A larger file gives EFBIG.
	buffer  bytes.Buffer
}

// hashOnly is the put of a digester that only finds out what state a file has.
func hashOnly(data []byte) (key, error) { return sha256.Sum256(data), nil }

// file stores f in the given form. If f does not hold what its name suggests, it is stored as it is.
func (d *digester) file(f *os.File, suggested form) (state, error) {
	var s state
	var err error
	switch suggested {
	case asIs:
		return d.content(f)
	case gitIndex:
		s, err = d.index(f)
	default:
		s, err = d.looseObject(f)
	}
	if !errors.Is(err, errNotGit) {
		return s, err
	}
	if _, err := f.Seek(0, io.SeekStart); err != nil {
		return state{}, err
	}
	return d.content(f)
}

// content stores what r holds, in chunks if it is larger than one object may be.
func (d *digester) content(r io.Reader) (s state, err error) {
	d.buffer.Reset()
	size, err := d.buffer.ReadFrom(io.LimitReader(r, maxFileSize+1))
	if err != nil {
		return state{}, err
	}
	s.kind = regular
	if size <= maxFileSize {
		s.key, err = d.put(d.buffer.Bytes())
		return s, err
	}
	if size > d.maxSize {
		return state{}, unix.EFBIG
	}
	chunks := chunker.NewWithBoundaries(io.MultiReader(&d.buffer, r), chunkPolynomial, minChunk, maxChunk)
	var list []byte
	var c chunker.Chunk
	for {
		c, err = chunks.Next(c.Data)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return state{}, err
		}
		if int64(c.Start+c.Length) > d.maxSize {
			return state{}, unix.EFBIG
		}
		k, err := d.put(c.Data)
		if err != nil {
			return state{}, err
		}
		list = binary.BigEndian.AppendUint32(append(list, k[:]...), uint32(c.Length))
	}
	s.chunked = true
	s.key, err = d.put(list)
	return s, err
}

// chunks lists the chunks of a file that has some.
func (r *reader) chunks(list key) (chunks []chunk, err error) {
	data, err := r.get(list)
	if err != nil {
		return nil, err
	}
	if len(data)%chunkEntrySize != 0 {
		return nil, fmt.Errorf("snapshot object %s is not a list of chunks", list)
	}
	for ; len(data) > 0; data = data[chunkEntrySize:] {
		chunks = append(chunks, chunk{key: key(data), size: int64(binary.BigEndian.Uint32(data[sha256.Size:]))})
	}
	return chunks, nil
}

// open returns the size of a file's content or a link's target, and a function that writes it.
func (r *reader) open(s state) (size int64, write func(io.Writer) error, err error) {
	if !s.chunked {
		data, err := r.get(s.key)
		return int64(len(data)), func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		}, err
	}
	chunks, err := r.chunks(s.key)
	for _, c := range chunks {
		size += c.size
	}
	return size, func(w io.Writer) error {
		for _, c := range chunks {
			data, err := r.get(c.key)
			if err != nil {
				return err
			}
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		return nil
	}, err
}

// copyTo writes a file's content, one chunk at a time.
func (r *reader) copyTo(w io.Writer, s state) error {
	_, write, err := r.open(s)
	if err != nil {
		return err
	}
	return write(w)
}

// content returns a file's bytes or a link's target. Past limit bytes it gives [ErrTooLarge].
func (r *reader) content(s state, limit int64) ([]byte, error) {
	size, write, err := r.open(s)
	if err != nil {
		return nil, err
	}
	if size > limit {
		return nil, fmt.Errorf("%w: a file has %d bytes", ErrTooLarge, size)
	}
	content := bytes.NewBuffer(make([]byte, 0, size))
	err = write(content)
	return content.Bytes(), err
}
