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

// Export visits the updates that would rebuild a stream as it was at one moment: its blobs,
// and then its commits, of which the last is Indexed. For an erased stream it visits only the
// erasure. An update is valid only during the call. Others may write meanwhile.
func (j *Journal) Export(stream string, visit func(*Update) error) error {
	s, err := j.acquire(stream)
	if err != nil {
		return err
	}
	defer j.release(s)
	e, err := j.beginExport(s)
	if err != nil {
		return err
	}
	defer e.it.Close()
	if e.head.Erased {
		return visit(&Update{Commit: Commit{Stream: stream, Epoch: e.head.Epoch}, Erase: true})
	}
	err = eachIn(e.it, streamKey(stream, blobKind), func(key, value []byte) error {
		split := len(key) - 4
		chunk := &Chunk{Digest: string(key[:split]), N: binary.BigEndian.Uint32(key[split:]), Data: value}
		return visit(&Update{Commit: Commit{Stream: stream}, Chunk: chunk})
	})
	if err != nil {
		return err
	}
	return wrapDamage(e.commits(visit))
}

// export is a stream as it was between two writes. Its iterator sees no later write.
type export struct {
	it   *pebble.Iterator
	head Head
	// index has the stream's name, its listing and its recovery note.
	index Commit
}

func (j *Journal) beginExport(s *stream) (export, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if err := j.Err(); err != nil {
		return export{}, err
	}
	index := Commit{Stream: s.name}
	if err := j.readIndex(&index); err != nil {
		return export{}, err
	}
	it, err := j.scan(streamPrefix(s.name))
	return export{it: it, head: *s.head.Load(), index: index}, err
}

func (e export) commits(visit func(*Update) error) error {
	stream := e.index.Stream
	names, err := e.names()
	if err != nil {
		return err
	}
	prefix := streamKey(stream, commitKind)
	e.it.SetBounds(prefix, prefixEnd(prefix))
	var last storedCommit
	for e.it.First(); last.next() < e.head.Next; e.it.Next() {
		c, err := commitHolding(stream, e.it, last.next())
		if err != nil {
			return err
		}
		if c.epoch < last.epoch {
			return fmt.Errorf("%w: the epoch of %s falls at %d", ErrCorrupt, stream, c.first)
		}
		last = c
		u := Update{
			Commit:  Commit{Stream: stream, Epoch: c.epoch, Seq: c.first, Records: c.records},
			Indexed: c.next() == e.head.Next,
		}
		for len(names) > 0 && names[0].Seq < c.next() {
			u.Names = append(u.Names, names[0])
			names = names[1:]
		}
		if u.Indexed {
			u.Listing = e.index.Listing
			u.Recovery = e.index.Recovery
		}
		if err := visit(&u); err != nil {
			return err
		}
	}
	return nil
}

// names returns the stream's names in the order of their records.
func (e export) names() (names []Name, err error) {
	err = eachIn(e.it, streamKey(e.index.Stream, nameKind), func(name, value []byte) error {
		f := decoder{rest: value}
		names = append(names, Name{Name: string(name), Seq: f.number()})
		if f.malformed {
			return fmt.Errorf("%w: %s has a malformed name %q", ErrCorrupt, e.index.Stream, name)
		}
		return nil
	})
	slices.SortFunc(names, func(a, b Name) int { return cmp.Compare(a.Seq, b.Seq) })
	return names, err
}

// readIndex fills in the listing and the recovery note of c's stream.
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

// each visits the keys that begin with prefix, and their values. It cuts the prefix off each key.
func (j *Journal) each(prefix []byte, visit func(key, value []byte) error) error {
	it, err := j.scan(prefix)
	if err != nil {
		return err
	}
	return errors.Join(eachIn(it, prefix, visit), it.Close())
}

func eachIn(it *pebble.Iterator, prefix []byte, visit func(key, value []byte) error) error {
	for it.SeekGE(prefix); it.Valid() && bytes.HasPrefix(it.Key(), prefix); it.Next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return wrapDamage(err)
		}
		if err := visit(it.Key()[len(prefix):], value); err != nil {
			return wrapDamage(err)
		}
	}
	return wrapDamage(it.Error())
}
