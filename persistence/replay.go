package persistence

import (
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Visit receives one record, which is valid only during the call, and reports
// whether to go on. It should be quick: the journal cannot close meanwhile.
type Visit func(seq uint64, record []byte) bool

// Replay visits a stream's synced records from the sequence number from on.
func (j *Journal) Replay(stream string, from uint64, visit Visit) error {
	return j.read(stream, func(it *pebble.Iterator, head Head) error {
		var epoch uint64
		it.SeekGE(commitKey(stream, from))
		for ; from < head.Next; it.Next() {
			c, err := commitHolding(stream, it, from)
			if err != nil {
				return err
			}
			if c.epoch < epoch {
				return fmt.Errorf("%w: the epoch of %s falls at %d", ErrCorrupt, stream, c.first)
			}
			epoch = c.epoch
			for _, record := range c.records[from-c.first:] {
				if !visit(from, record) {
					return nil
				}
				from++
			}
		}
		return nil
	})
}

// Rewind visits a stream's synced records below the sequence number before,
// from the newest to the oldest.
func (j *Journal) Rewind(stream string, before uint64, visit Visit) error {
	return j.read(stream, func(it *pebble.Iterator, head Head) error {
		before = min(before, head.Next)
		if before == 0 {
			return nil
		}
		it.SeekGE(commitKey(stream, before-1))
		for ; before > 0; it.Prev() {
			c, err := commitHolding(stream, it, before-1)
			if err != nil {
				return err
			}
			for _, record := range slices.Backward(c.records[:before-c.first]) {
				before--
				if !visit(before, record) {
					return nil
				}
			}
		}
		return nil
	})
}

// Lookup returns the sequence number of a stream's named record.
func (j *Journal) Lookup(stream, name string) (seq uint64, found bool, err error) {
	s, err := j.acquire(stream)
	if err != nil {
		return 0, false, err
	}
	defer j.release(s)
	value, found, err := j.get(nameKey(stream, name))
	if !found {
		return 0, false, err
	}
	f := decoder{rest: value}
	seq = f.number()
	if f.malformed {
		return 0, false, fmt.Errorf("%w: %s has a malformed name %q", ErrCorrupt, stream, name)
	}
	synced := seq < s.head.Load().Next
	return seq, synced, nil
}

// read runs f over a stream's commits, of which those below head are synced.
func (j *Journal) read(stream string, f func(it *pebble.Iterator, head Head) error) error {
	s, err := j.acquire(stream)
	if err != nil {
		return err
	}
	defer j.release(s)
	s.replacing.RLock()
	head := *s.head.Load()
	it, err := j.scan(streamKey(stream, commitKind))
	s.replacing.RUnlock()
	if err != nil {
		return err
	}
	defer it.Close()
	if head.Erased {
		return erasedError(stream)
	}
	err = f(it, head)
	if err != nil && s.isErased() {
		return erasedError(stream)
	}
	return wrapDamage(err)
}

func erasedError(stream string) error { return fmt.Errorf("%s: %w", stream, ErrErased) }

// isErased first waits for any write in progress. Readers see an erasure before it is
// synced, and must not take the missing keys for damage.
func (s *stream) isErased() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.head.Load().Erased
}

// commitHolding returns the commit at the iterator, which must hold the record seq.
func commitHolding(stream string, it *pebble.Iterator, seq uint64) (storedCommit, error) {
	if it.Valid() {
		c, err := decodeCommit(stream, it)
		if err != nil || c.holds(seq) {
			return c, err
		}
	}
	if err := it.Error(); err != nil {
		return storedCommit{}, err
	}
	return storedCommit{}, fmt.Errorf("%w: %s has no record %d", ErrCorrupt, stream, seq)
}
