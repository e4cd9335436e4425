package snapshot

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
)

// siblings reads the packs that lie beside a node's own. It keeps none open: a
// network file system shows another machine's writes only to a fresh open.
type siblings struct {
	own string // the path of the pack to leave out

	mu    sync.Mutex
	packs map[string]*sibling // by path
}

// A sibling is what has been seen of another node's pack. It is only a hint,
// since the pack may have been cut or replaced; every read checks its key.
type sibling struct {
	index map[key]extent
	end   int64 // of the last commit seen
}

// get returns ErrNotFound if no pack has a sound copy of the object.
func (s *siblings) get(k key) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if data, ok := s.find(k); ok {
		return data, nil
	}
	var err error
	// First read only what the packs have gained. If that fails, read them from the start.
	for _, known := range []map[string]*sibling{s.packs, nil} {
		err = s.index(known)
		if data, ok := s.find(k); ok {
			return data, nil
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, fmt.Errorf("%w: no pack in %s has object %s", ErrNotFound, filepath.Dir(s.own), k)
}

func (s *siblings) find(k key) ([]byte, bool) {
	for path, p := range s.packs {
		e, ok := p.index[k]
		if !ok {
			continue
		}
		if f, err := os.Open(path); err == nil {
			data, err := readObject(f, k, e)
			f.Close()
			if err == nil {
				return data, true
			}
		}
	}
	return nil, false
}

// index reads the siblings' packs, each from where known says it was last read. An
// unreadable pack does not stop it from reading the others.
func (s *siblings) index(known map[string]*sibling) error {
	paths, err := packsBeside(s.own)
	s.packs = map[string]*sibling{}
	for _, path := range paths {
		if path == s.own {
			continue
		}
		p := known[path]
		if p == nil {
			p = &sibling{index: map[key]extent{}, end: int64(len(magic))}
		}
		s.packs[path] = p
		if failure := p.catchUp(path); failure != nil && !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("read %s: %w", path, failure))
		}
	}
	return err
}

// catchUp indexes the batches that were committed since the pack was last read.
func (p *sibling) catchUp(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	err = readBatches(f, p.end, func(batch map[key]extent, end int64) {
		maps.Copy(p.index, batch)
		p.end = end
	})
	if errors.Is(err, io.EOF) {
		return nil // Its writer is just creating or cutting it.
	}
	return err
}

// weight counts the objects held in memory.
func (s *siblings) weight() (n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.packs {
		n += int64(len(p.index))
	}
	return n
}
