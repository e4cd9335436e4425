package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/base/atomicfile"
	checkout "github.com/troupe/troupe/internal/workspace"
)

const packSuffix = ".pack"

var errNoCheckout = errors.New("it is not a git checkout, where shared snapshots are kept")

// NewSharedStore returns a store for one of several nodes that share their
// workspaces. It writes a pack of its own in each workspace's git directory, and
// reads those of the others. No two running stores may have the same node.
func NewSharedStore(dataDir, node string) *Store {
	s := NewStore(dataDir)
	s.sharedName = url.QueryEscape(node) + packSuffix
	return s
}

// packPath returns where this store writes root's snapshots.
func (s *Store) packPath(root string) (string, error) {
	if s.sharedName == "" {
		return s.privatePath(root), nil
	}
	dir, err := checkout.Lookup(root, func() (string, error) {
		own, _ := checkout.GitDirs(root)
		return own, nil
	})
	if err != nil {
		return "", err
	}
	if dir == "" {
		return "", fmt.Errorf("the workspace %s: %w", root, errNoCheckout)
	}
	return filepath.Join(dir, "troupe", s.sharedName), nil
}

func (s *Store) privatePath(root string) string {
	sum := sha256.Sum256([]byte(root))
	return filepath.Join(s.data, "snapshots", fmt.Sprintf("%x%s", sum[:16], packSuffix))
}

// Share moves the snapshots of root that the data folder took as a single node to
// where every node finds them. It can be repeated, also after a crash. Those of a
// workspace that is no longer a checkout stay where they are.
func (s *Store) Share(root string) error {
	if s.sharedName == "" {
		return errors.New("only a shared store can share snapshots")
	}
	w, err := s.acquire(root)
	if errors.Is(err, errNoCheckout) {
		return nil
	} else if err != nil {
		return err
	}
	defer s.release(w)
	w.forgetting.Lock()
	defer w.forgetting.Unlock()
	private, err := os.Open(s.privatePath(w.root))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer private.Close()
	if err := copyPack(private, w.packPath+".new"); err != nil {
		return fmt.Errorf("share the snapshots of %s: %w", root, err)
	}
	return os.Remove(private.Name())
}

// copyPack copies a pack by way of temp, to a name beside it that no node writes.
func copyPack(from io.Reader, temp string) error {
	dir := filepath.Dir(temp)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := atomicfile.NewDraft(temp, 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	sum := sha256.New()
	if _, err := io.Copy(io.MultiWriter(draft, sum), from); err != nil {
		return err
	}
	name := fmt.Sprintf("@%x%s", sum.Sum(nil)[:16], packSuffix)
	if err := draft.Commit(filepath.Join(dir, name)); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(dir)))
}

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
	for _, known := range []map[string]*sibling{s.packs, nil} { // What is new, and then all of it.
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

// index reads each pack on from what is known of it. One that it cannot read
// does not hide the others.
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

// forget removes every node's pack. Each is emptied once it has no name, so that
// a node that has it open does not keep its space.
func (s *siblings) forget() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packs = nil
	paths, err := packsBeside(s.own)
	if len(paths) == 0 {
		return err
	}
	for _, path := range paths {
		f, _ := os.OpenFile(path, os.O_WRONLY, 0) // A nil file's methods do nothing.
		if failure := os.Remove(path); failure == nil {
			_ = f.Truncate(0)
		} else if !errors.Is(failure, fs.ErrNotExist) {
			err = errors.Join(err, failure)
		}
		f.Close()
	}
	return errors.Join(err, atomicfile.SyncDir(filepath.Dir(s.own)))
}

func packsBeside(path string) (paths []string, err error) {
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if e.Type().IsRegular() && strings.HasSuffix(e.Name(), packSuffix) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths, err
}
