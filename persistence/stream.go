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

// stream caches what an append must know about a stored stream. It stays cached while
// anyone uses it, so its head is never read back from an unsynced write.
type stream struct {
	name  string
	users int // guarded by Journal.mu
	head  atomic.Pointer[Head]

	// replacing is held through a [Commit.Replace], so that no reader pairs the old head with
	// the new records.
	replacing sync.RWMutex

	writing  sync.Mutex // held through a write's sync; guards the rest
	listed   Listing    // without its Data
	recovery string     // the note in the recovery index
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
	if err := j.beginCall(); err != nil {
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
			return nil, wrapDamage(err)
		}
	}
	return s, nil
}

func (j *Journal) release(s *stream) {
	j.mu.Lock()
	s.users--
	j.mu.Unlock()
	j.endCall()
}

// evictOne makes room in a full cache. Map order is a good enough policy.
func (j *Journal) evictOne() {
	if len(j.streams) < maxCachedStreams {
		return
	}
	if j.Err() != nil {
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
	it.Last()
	if it.Valid() {
		c, err := decodeCommit(stream, it)
		return Head{Epoch: c.epoch, Next: c.next()}, err
	}
	if err := it.Error(); err != nil {
		return Head{}, err
	}
	tombstone, erased, err := j.get(tombstoneKey(stream))
	f := decoder{rest: tombstone}
	return Head{Epoch: f.number(), Erased: erased}, err
}

// update calls write with the stream locked, unless it is erased or has a later epoch.
func (j *Journal) update(name string, epoch uint64, write func(*stream, Head) error) error {
	return j.updateOrRevive(name, epoch, false, write)
}

// updateOrRevive is update, but if revive is set, a higher epoch may write to an erased stream.
func (j *Journal) updateOrRevive(name string, epoch uint64, revive bool, write func(*stream, Head) error) error {
	s, err := j.acquire(name)
	if err != nil {
		return err
	}
	defer j.release(s)
	s.writing.Lock()
	defer s.writing.Unlock()
	head := *s.head.Load()
	revives := revive && epoch > head.Epoch
	if head.Erased && !revives {
		return erasedError(name)
	}
	if epoch < head.Epoch {
		return fmt.Errorf("%s: %w: epoch %d, not %d", name, ErrFenced, head.Epoch, epoch)
	}
	return write(s, head)
}
