package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// MaxCommitBytes bounds a commit, so that it fits one message of a replicated
// log. Store larger content first, with [Journal.PutBlob].
const MaxCommitBytes = 512 << 10

// Commit is one atomic append to one stream.
type Commit struct {
	Stream string
	// Epoch is the writer's. An epoch higher than the head's takes the stream over, and
	// a lower one is refused with [ErrFenced].
	Epoch uint64
	// Seq is the sequence number that the writer expects the first record to get.
	Seq     uint64
	Records [][]byte
	// Names indexes records of this commit, for [Journal.Lookup].
	Names []Name
	// Listing replaces the stream's entry in the lists. Nil leaves it as it is.
	Listing *Listing
	// Recovery is the stream's note in the recovery index after this commit.
	// Empty takes the stream out of the index.
	Recovery []byte
	// Revive lets a commit with a higher epoch start an erased stream again.
	Revive bool
	// Replace erases all that the stream holds in the same write, so the records are numbered
	// from 0. Seq is still where the writer expects it to end, and Epoch must be a new one.
	Replace bool
}

// Name is a key by which a record can be found within its stream. Use each name only once.
type Name struct {
	Name string
	Seq  uint64
}

// Size returns the bytes that count against [MaxCommitBytes].
func (c *Commit) Size() int {
	size := len(c.Stream) + len(c.Recovery)
	for _, r := range c.Records {
		size += len(r) + binary.MaxVarintLen32
	}
	for _, n := range c.Names {
		size += len(n.Name) + binary.MaxVarintLen64
	}
	if c.Listing != nil {
		size += len(c.Listing.Data)
		for _, scope := range c.Listing.Scopes {
			size += len(scope)
		}
	}
	return size
}

// Check returns an error if c is empty or too large.
func (c *Commit) Check() error {
	if len(c.Records) == 0 {
		return errors.New("a commit needs a record")
	}
	if size := c.Size(); size > MaxCommitBytes {
		return fmt.Errorf("%s: %w: %d bytes, and the limit is %d", c.Stream, ErrTooLarge, size, MaxCommitBytes)
	}
	return nil
}

// Append writes c and returns once it is synced.
func (j *Journal) Append(c *Commit) error {
	if err := c.Check(); err != nil {
		return err
	}
	return j.updateOrRevive(c.Stream, c.Epoch, c.Revive, func(s *stream, head Head) error {
		if c.Seq != head.Next {
			return fmt.Errorf("%s: %w: the next is %d, not %d", c.Stream, ErrSequence, head.Next, c.Seq)
		}
		if c.Replace && c.Epoch == head.Epoch {
			return fmt.Errorf("%s: %w: epoch %d is in use", c.Stream, ErrFenced, c.Epoch)
		}
		return j.commit(s, c, head)
	})
}

// commit writes c to a locked stream that ends at head.
func (j *Journal) commit(s *stream, c *Commit, head Head) error {
	b := j.db.NewBatch()
	defer b.Close()
	listed := s.listed
	if c.Replace {
		s.replacing.Lock()
		defer s.replacing.Unlock()
		clearStream(b, c.Stream, listed)
		listed = Listing{}
	}
	head = putRecords(b, c, head)
	if c.Listing != nil {
		relist(b, c.Stream, listed, *c.Listing)
		listed = Listing{Time: c.Listing.Time, Scopes: c.Listing.Scopes}
	}
	noteChanged := s.recovery != string(c.Recovery)
	if noteChanged {
		putNote(b, c.Stream, c.Recovery)
	}
	if err := j.write(b, pebble.Sync); err != nil {
		return err
	}
	s.listed = listed
	if noteChanged {
		s.recovery = string(c.Recovery)
	}
	s.head.Store(&head)
	if c.Replace {
		j.reclaimSoon(c.Stream)
	}
	return nil
}

// putRecords adds a commit's records and names to a stream that ends at head,
// and returns where it ends then.
func putRecords(b *pebble.Batch, c *Commit, head Head) Head {
	next := uint64(len(c.Records))
	if !c.Replace {
		next += c.Seq
	}
	set(b, commitKey(c.Stream, next-1), encodeCommit(c))
	if head.Erased {
		remove(b, tombstoneKey(c.Stream))
	}
	for _, n := range c.Names {
		set(b, nameKey(c.Stream, n.Name), binary.AppendUvarint(nil, n.Seq))
	}
	return Head{Epoch: c.Epoch, Next: next}
}

// set and remove drop errors that only an indexed batch can return.
func set(b *pebble.Batch, key, value []byte) { _ = b.Set(key, value, nil) }
func remove(b *pebble.Batch, key []byte)     { _ = b.Delete(key, nil) }

// encodeCommit returns the stored form of a commit: its epoch, then its records.
func encodeCommit(c *Commit) []byte {
	value := binary.AppendUvarint(make([]byte, 0, c.Size()+binary.MaxVarintLen64), c.Epoch)
	for _, r := range c.Records {
		value = appendField(value, r)
	}
	return value
}

type storedCommit struct {
	epoch uint64
	// first is the sequence number of records[0].
	first   uint64
	records [][]byte
}

func (c storedCommit) next() uint64 { return c.first + uint64(len(c.records)) }

func (c storedCommit) holds(seq uint64) bool { return c.first <= seq && seq < c.next() }

// decodeCommit reads the commit at the iterator. Its records are valid until the iterator moves.
func decodeCommit(stream string, it *pebble.Iterator) (storedCommit, error) {
	value, err := it.ValueAndErr()
	if err != nil {
		return storedCommit{}, err
	}
	key := it.Key()
	last := binary.BigEndian.Uint64(key[len(key)-8:])
	f := decoder{rest: value}
	c := storedCommit{epoch: f.number(), records: make([][]byte, 0, 8)}
	for len(f.rest) > 0 {
		c.records = append(c.records, f.field())
	}
	count := uint64(len(c.records))
	if f.malformed || count == 0 || count > last+1 {
		return storedCommit{}, fmt.Errorf("%w: %s has a malformed commit at %d", ErrCorrupt, stream, last)
	}
	c.first = last + 1 - count
	return c, nil
}
