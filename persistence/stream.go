package persistence

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
)

// maxCachedStreams bounds the heads that are kept in memory while not in use.
const maxCachedStreams = 16384

// Head is where a stream ends. It is zero for a stream that was never written.
type Head struct {
	// Epoch is that of the latest commit. A new owner writes with a higher one.
	Epoch uint64
	// Next is the sequence number that the next record gets.
	Next   uint64
	Erased bool
}

// stream is what an append must know of the disk. It stays cached while anyone
// uses it, so its head is never read back from an unsynced write.
type stream struct {
	name  string
	users int // guarded by Journal.mu
	head  atomic.Pointer[Head]

	writing  sync.Mutex // held through a write's sync; guards the rest
	listed   Listing    // without its Data
	recovery string
}

// Head returns the synced end of a stream.
func (j *Journal) Head(stream string) (Head, error) {
	s, err := j.acquire(stream)
	if err != nil {
		return Head{}, err
	}
	defer j.release(s)
	return *s.head.Load(), nil
}

// acquire returns a loaded stream, and keeps the journal open until release.
func (j *Journal) acquire(name string) (*stream, error) {
	if name == "" || strings.ContainsRune(name, 0) {
		return nil, fmt.Errorf("stream name %q is empty or holds a NUL", name)
	}
	if err := j.enter(); err != nil {
		return nil, err
	}
	j.mu.Lock()
	s := j.streams[name]
	if s == nil {
		j.evictOne()
		s = &stream{name: name}
		j.streams[name] = s
	}
	s.users++
	j.mu.Unlock()

	if s.head.Load() == nil {
		if err := j.load(s); err != nil {
			j.release(s)
			return nil, named(err)
		}
	}
	return s, nil
}

func (j *Journal) release(s *stream) {
	j.mu.Lock()
	s.users--
	j.mu.Unlock()
	j.users.Done()
}

// evictOne makes room in a full cache. Map order is a good enough policy.
func (j *Journal) evictOne() {
	if len(j.streams) < maxCachedStreams || j.Err() != nil {
		return // After a failure the disk may show writes that were never synced.
	}
	for name, s := range j.streams {
		if s.users == 0 {
			delete(j.streams, name)
			return
		}
	}
}

func (j *Journal) load(s *stream) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.head.Load() != nil {
		return nil
	}
	head, err := j.readHead(s.name)
	if err != nil {
		return err
	}
	if head.Next > 0 {
		if s.listed, _, err = j.readListing(s.name); err != nil {
			return err
		}
		s.listed.Data = nil
		note, _, err := j.get(recoveryKey(s.name))
		if err != nil {
			return err
		}
		s.recovery = string(note)
	}
	s.head.Store(&head)
	return nil
}

func (j *Journal) readHead(stream string) (Head, error) {
	it, err := j.scan(streamKey(stream, commitKind))
	if err != nil {
		return Head{}, err
	}
	defer it.Close()
	if it.Last() {
		c, err := decodeCommit(stream, it)
		return Head{Epoch: c.epoch, Next: c.next()}, err
	}
	if err := it.Error(); err != nil {
		return Head{}, err
	}
	tombstone, erased, err := j.get(tombstoneKey(stream))
	return Head{Epoch: (&fields{rest: tombstone}).number(), Erased: erased}, err
}

// update runs a write to a stream, alone, if epoch still owns the stream.
func (j *Journal) update(name string, epoch uint64, write func(*stream, Head) error) error {
	return j.updateOrRevive(name, epoch, false, write)
}

func (j *Journal) updateOrRevive(name string, epoch uint64, revive bool, write func(*stream, Head) error) error {
	s, err := j.acquire(name)
	if err != nil {
		return err
	}
	defer j.release(s)
	s.writing.Lock()
	defer s.writing.Unlock()
	switch head := *s.head.Load(); {
	case head.Erased && (!revive || epoch <= head.Epoch):
		return fmt.Errorf("%s: %w", name, ErrErased)
	case epoch < head.Epoch:
		return fmt.Errorf("%s: %w: epoch %d, not %d", name, ErrFenced, head.Epoch, epoch)
	default:
		return write(s, head)
	}
}
