package record

import (
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// streamPrefix begins the name of every record's stream. The table's name, a slash and the id follow.
const streamPrefix = "record/"

// IsStream reports whether a stream holds a record.
func IsStream(stream string) bool { return strings.HasPrefix(stream, streamPrefix) }

// Store is what the tables of one host share. It is safe for concurrent use.
type Store struct {
	journal port.Journal

	mu sync.Mutex
	// watchers are kept by the name of a stream, or by the prefix of a table's streams.
	watchers map[string]map[await.Flag]bool
	// writers has a channel for each stream that this node is changing, which is closed afterwards.
	writers map[string]chan struct{}
}

// NewStore returns the store in a journal. It reads nothing.
func NewStore(journal port.Journal) *Store {
	return &Store{
		journal:  journal,
		watchers: map[string]map[await.Flag]bool{},
		writers:  map[string]chan struct{}{},
	}
}

// Changed wakes those who watch the record in a stream, and ignores any other stream. A
// cluster's node calls it for every node's changes. It does not block.
func (s *Store) Changed(stream string) {
	rest, isRecord := strings.CutPrefix(stream, streamPrefix)
	if !isRecord {
		return
	}
	table, _, _ := strings.Cut(rest, "/")
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range []string{stream, streamPrefix + table + "/"} {
		for flag := range s.watchers[name] {
			flag.Raise()
		}
	}
}

func (s *Store) watch(name string) (changed await.Flag, stop func()) {
	changed = await.NewFlag()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers[name] == nil {
		s.watchers[name] = map[await.Flag]bool{}
	}
	s.watchers[name][changed] = true
	return changed, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.watchers[name], changed)
		if len(s.watchers[name]) == 0 {
			delete(s.watchers, name)
		}
	}
}

// tryLock makes the caller this node's one writer of a stream, so that only other nodes
// can conflict with it. If there is one already, it returns what is closed when that is done.
func (s *Store) tryLock(stream string) (busy <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done, found := s.writers[stream]; found {
		return done
	}
	s.writers[stream] = make(chan struct{})
	return nil
}

func (s *Store) unlock(stream string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.writers[stream])
	delete(s.writers, stream)
}
