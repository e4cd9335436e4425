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

// Export visits the updates that make a stream anew, as it was at one moment: its
// blobs and then its commits, of which the last is Indexed, or else its erasure.
// An update is valid only during the call. Others may write meanwhile.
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
		digest, n := key[:len(key)-4], binary.BigEndian.Uint32(key[len(key)-4:])
		return visit(&Update{Commit: Commit{Stream: stream}, Chunk: &Chunk{string(digest), n, value}})
	})
	if err != nil {
		return err
	}
	return named(e.commits(visit))
}

// export is a stream between two writes. An iterator sees none that come after it.
type export struct {
	it    *pebble.Iterator
	head  Head
	index Commit
}

func (j *Journal) beginExport(s *stream) (e export, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	e.head, e.index.Stream = *s.head.Load(), s.name
	if err = cmp.Or(j.Err(), j.readIndex(&e.index)); err == nil {
		e.it, err = j.scan(streamPrefix(s.name))
	}
	return e, err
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
		u := Update{Commit: Commit{Stream: stream, Epoch: c.epoch, Seq: c.first, Records: c.records}, Indexed: c.next() == e.head.Next}
		for ; len(names) > 0 && names[0].Seq < c.next(); names = names[1:] {
			u.Names = append(u.Names, names[0])
		}
		if u.Indexed {
			u.Listing, u.Recovery = e.index.Listing, e.index.Recovery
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
		f := fields{rest: value}
		if names = append(names, Name{string(name), f.number()}); f.bad {
			return fmt.Errorf("%w: %s has a malformed name %q", ErrCorrupt, e.index.Stream, name)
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
	return errors.Join(eachIn(it, prefix, visit), it.Close())
}

func eachIn(it *pebble.Iterator, prefix []byte, visit func(key, value []byte) error) error {
	for it.SeekGE(prefix); it.Valid() && bytes.HasPrefix(it.Key(), prefix); it.Next() {
		value, err := it.ValueAndErr()
		if err == nil {
			err = visit(it.Key()[len(prefix):], value)
		}
		if err != nil {
			return named(err)
		}
	}
	return named(it.Error())
}
