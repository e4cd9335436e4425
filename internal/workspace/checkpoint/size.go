package checkpoint

import (
	"sync"

	"github.com/troupe/troupe/persistence"
)

// maxSizes bounds the chains whose size is remembered.
const maxSizes = 1 << 14

// sizes remembers the size of chains, each with where it ended then.
type sizes struct {
	mu    sync.Mutex
	known map[string]sized
}

type sized struct {
	end   persistence.Head
	bytes int64
}

// Size returns the bytes of a workspace's checkpoints as far as this node knows of them. It
// reads the chain only if that has changed since the last call.
func (s *Store) Size(workspace string) (int64, error) {
	end, err := s.o.Journal.Head(workspace)
	if err != nil {
		return 0, err
	}
	s.sizes.mu.Lock()
	known := s.sizes.known[workspace]
	s.sizes.mu.Unlock()
	if known.end == end {
		return known.bytes, nil
	}
	h, err := read(s.o.Journal, workspace)
	if err != nil {
		return 0, err
	}
	known = sized{end: end}
	for _, e := range h.entries {
		known.bytes += e.Size
	}
	s.sizes.mu.Lock()
	defer s.sizes.mu.Unlock()
	if s.sizes.known == nil || len(s.sizes.known) == maxSizes {
		s.sizes.known = map[string]sized{}
	}
	s.sizes.known[workspace] = known
	return known.bytes, nil
}
