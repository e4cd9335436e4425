package persistence

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Streams visits the name of every stream, and then of every tombstone, until
// visit returns false.
func (j *Journal) Streams(visit func(stream string, erased bool) bool) error {
	if err := j.enter(); err != nil {
		return err
	}
	defer j.users.Done()
	for _, kind := range []byte{streamsPrefix, tombstonePrefix} {
		it, err := j.scan([]byte{kind})
		if err != nil {
			return err
		}
		more := true
		for it.First(); more && it.Valid(); {
			name, _, _ := bytes.Cut(it.Key()[1:], []byte{0})
			next := append(append([]byte{kind}, name...), 1)
			more = visit(string(name), kind == tombstonePrefix)
			it.SeekGE(next)
		}
		if err := it.Close(); err != nil || !more {
			return err
		}
	}
	return nil
}

// Export visits the updates that make a stream anew: its blobs and then its
// commits, of which the last is Indexed, or else its erasure. An update is valid
// only during the call. Nobody may write to the stream meanwhile.
func (j *Journal) Export(stream string, visit func(*Update) error) error {
	err := j.read(stream, func(it *pebble.Iterator, head Head) error {
		if err := j.exportBlobs(stream, visit); err != nil {
			return err
		}
		return j.exportCommits(stream, it, head, visit)
	})
	if head, _ := j.Head(stream); head.Erased && errors.Is(err, ErrErased) {
		return visit(&Update{Commit: Commit{Stream: stream, Epoch: head.Epoch}, Erase: true})
	}
	return err
}

func (j *Journal) exportBlobs(stream string, visit func(*Update) error) error {
	return j.each(streamKey(stream, blobKind), func(key, value []byte) error {
		digest, n := key[:len(key)-4], binary.BigEndian.Uint32(key[len(key)-4:])
		return visit(&Update{Commit: Commit{Stream: stream}, Chunk: &Chunk{string(digest), n, value}})
	})
}

func (j *Journal) exportCommits(stream string, it *pebble.Iterator, head Head, visit func(*Update) error) error {
	names, err := j.names(stream)
	if err != nil {
		return err
	}
	var next uint64
	for it.First(); next < head.Next; it.Next() {
		c, err := commitHolding(stream, it, next)
		if err != nil {
			return err
		}
		next = c.next()
		u := Update{Commit: Commit{Stream: stream, Epoch: c.epoch, Seq: c.first, Records: c.records}, Indexed: next == head.Next}
		for ; len(names) > 0 && names[0].Seq < next; names = names[1:] {
			u.Names = append(u.Names, names[0])
		}
		if u.Indexed {
			err = j.readIndex(&u.Commit)
		}
		if err != nil {
			return err
		}
		if err := visit(&u); err != nil {
			return err
		}
	}
	return nil
}

// names returns a stream's names in the order of their records.
func (j *Journal) names(stream string) (names []Name, err error) {
	err = j.each(streamKey(stream, nameKind), func(name, value []byte) error {
		f := fields{rest: value}
		if names = append(names, Name{string(name), f.number()}); f.bad {
			return fmt.Errorf("%w: %s has a malformed name %q", ErrCorrupt, stream, name)
		}
		return nil
	})
	slices.SortFunc(names, func(a, b Name) int { return cmp.Compare(a.Seq, b.Seq) })
	return names, err
}

func (j *Journal) readIndex(c *Commit) error {
	listing, listed, err := j.readListing(c.Stream)
	if err != nil {
		return err
	}
	if listed {
		c.Listing = &listing
	}
	c.Recovery, _, err = j.get(recoveryKey(c.Stream))
	return err
}

// each visits the keys that begin with prefix, without it, and their values.
func (j *Journal) each(prefix []byte, visit func(key, value []byte) error) error {
	it, err := j.scan(prefix)
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		var value []byte
		if value, err = it.ValueAndErr(); err == nil {
			err = visit(it.Key()[len(prefix):], value)
		}
	}
	return errors.Join(err, it.Close())
}
