package persistence

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Update is one step in a stream's history, as it passes between a journal and
// a replicated log. It holds a commit, a chunk or an erasure, or none of them.
type Update struct {
	// Commit may have no records. Its Listing and Recovery count only if Indexed.
	Commit
	Indexed bool
	Chunk   *Chunk
	Erase   bool
}

// Chunk is a piece of a blob.
type Chunk struct {
	Digest string
	N      uint32
	Data   []byte
}

// Mirror applies an update that is already durable elsewhere. If mark is not nil, it is stored
// with the update, and outlasts the stream's erasure. See [Journal.Mark].
//
// Mirror checks no epoch and does not sync before Close. A crash may lose the latest updates,
// but none from the middle. While a journal is open, use either Mirror or Append, never both.
func (j *Journal) Mirror(u *Update, mark []byte) error {
	s, err := j.acquire(u.Stream)
	if err != nil {
		return err
	}
	defer j.release(s)
	s.writing.Lock()
	defer s.writing.Unlock()
	b := j.db.NewBatch()
	defer b.Close()

	var listed Listing
	relists := u.Indexed && u.Listing != nil
	if u.Erase || u.Replace || relists {
		if listed, _, err = j.readListing(u.Stream); err != nil {
			return err
		}
	}
	head := *s.head.Load()
	switch {
	case u.Erase:
		erase(b, u.Stream, u.Epoch, listed)
		head = Head{Epoch: u.Epoch, Erased: true}
	case u.Replace:
		s.replacing.Lock()
		defer s.replacing.Unlock()
		clearStream(b, u.Stream, listed)
		listed = Listing{}
		head = putRecords(b, &u.Commit, head)
	case u.Chunk != nil:
		putChunk(b, u.Stream, *u.Chunk)
	case len(u.Records) > 0:
		if u.Seq != head.Next {
			return fmt.Errorf("%s: %w: the next is %d, not %d", u.Stream, ErrSequence, head.Next, u.Seq)
		}
		head = putRecords(b, &u.Commit, head)
	}
	if relists {
		relist(b, u.Stream, listed, *u.Listing)
	}
	if u.Indexed {
		putNote(b, u.Stream, u.Recovery)
	}
	if mark != nil {
		set(b, markKey(u.Stream), mark)
	}
	if err := j.write(b, pebble.NoSync); err != nil {
		return err
	}
	s.head.Store(&head)
	if u.Erase || u.Replace {
		j.reclaimSoon(u.Stream)
	}
	return nil
}

// Mark returns what [Journal.Mirror] last set for a stream, or nil.
func (j *Journal) Mark(stream string) ([]byte, error) {
	if err := j.beginCall(); err != nil {
		return nil, err
	}
	defer j.endCall()
	mark, _, err := j.get(markKey(stream))
	return mark, err
}
