package persistence

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

const blobChunkBytes = 256 << 10

// PutBlob stores content that is too large for a commit, and returns its
// digest. The blob belongs to the stream, and is on disk by the time that a
// later append returns.
func (j *Journal) PutBlob(name string, epoch uint64, data []byte) (digest string, err error) {
	digest, chunks := Chunks(data)
	return digest, j.update(name, epoch, func(*stream, Head) error {
		for _, chunk := range chunks {
			// One batch for each chunk, so that other streams' appends need not wait for the whole blob.
			b := j.db.NewBatch()
			putChunk(b, name, chunk)
			err := j.write(b, pebble.NoSync)
			b.Close()
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// Chunks cuts a blob into the pieces in which it is stored.
func Chunks(data []byte) (digest string, chunks []Chunk) {
	digest = digestOf(data)
	for piece := range slices.Chunk(data, blobChunkBytes) {
		chunks = append(chunks, Chunk{Digest: digest, N: uint32(len(chunks)), Data: piece})
	}
	return digest, chunks
}

// Blob returns the content that [Journal.PutBlob] stored under digest.
func (j *Journal) Blob(stream, digest string) ([]byte, error) {
	s, err := j.acquire(stream)
	if err != nil {
		return nil, err
	}
	defer j.release(s)
	it, err := j.scan(blobPrefix(stream, digest))
	if err != nil {
		return nil, err
	}
	defer it.Close()
	var data []byte
	for it.First(); it.Valid(); it.Next() {
		data = append(data, it.Value()...)
	}
	switch {
	case it.Error() != nil:
		return nil, wrapDamage(it.Error())
	case digestOf(data) == digest:
		return data, nil
	case s.isErased():
		return nil, erasedError(stream)
	}
	return nil, fmt.Errorf("%w: %s lacks all or part of blob %s", ErrCorrupt, stream, digest)
}

// ReadBlob copies a blob's bytes from offset on into p, and returns how many. That
// may be fewer than len(p). An offset beyond the end gives [ErrCorrupt].
func (j *Journal) ReadBlob(stream, digest string, offset int64, p []byte) (int, error) {
	s, err := j.acquire(stream)
	if err != nil {
		return 0, err
	}
	defer j.release(s)
	chunk, closer, err := j.db.Get(chunkKey(stream, digest, uint32(offset/blobChunkBytes)))
	if err == nil {
		defer closer.Close()
	} else if !errors.Is(err, pebble.ErrNotFound) {
		return 0, wrapDamage(err)
	}
	start := offset % blobChunkBytes
	switch {
	case 0 <= start && start < int64(len(chunk)):
		return copy(p, chunk[start:]), nil
	case s.isErased():
		return 0, erasedError(stream)
	}
	return 0, fmt.Errorf("%w: %s lacks all or part of blob %s", ErrCorrupt, stream, digest)
}

func putChunk(b *pebble.Batch, stream string, c Chunk) {
	set(b, chunkKey(stream, c.Digest, c.N), c.Data)
}

func digestOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
