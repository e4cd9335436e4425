package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/base/atomicfile"
	checkout "github.com/troupe/troupe/internal/workspace"
)

const (
	// folder holds the packs in the data folder.
	folder     = "snapshots"
	packSuffix = ".pack"
	// movedPrefix begins the name of a pack that Share has moved.
	movedPrefix = "@"
)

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
	return filepath.Join(s.data, folder, shortHash(root)+packSuffix)
}

func shortHash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x", sum[:16])
}

// Share moves root's snapshots from the data folder, where a single node keeps them, to
// where every node finds them. It is safe to repeat, also after a crash. If the
// workspace is no longer a checkout, its snapshots stay where they are.
func (s *Store) Share(root string) error {
	if s.sharedName == "" {
		return errors.New("only a shared store can share snapshots")
	}
	if s.baseOf(root) != "" {
		return nil // Its checkpoints reach the other nodes.
	}
	w, err := s.acquire(root)
	if errors.Is(err, errNoCheckout) {
		return nil
	}
	if err != nil {
		return err
	}
	defer s.release(w)
	w.forgetting.Lock()
	defer w.forgetting.Unlock()
	private, err := os.Open(s.privatePath(w.root))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer private.Close()
	if err := copyPack(private, w.packPath+atomicfile.DraftSuffix); err != nil {
		return fmt.Errorf("share the snapshots of %s: %w", root, err)
	}
	return os.Remove(private.Name())
}

// copyPack copies a pack to temp, and renames that to a name that no node writes to.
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
	name := fmt.Sprintf("%s%x%s", movedPrefix, sum.Sum(nil)[:16], packSuffix)
	if err := draft.Commit(filepath.Join(dir, name)); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(dir)))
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
