package snapshot

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	checkout "github.com/troupe/troupe/internal/workspace"
)

const (
	// linkSuffix ends the name of a link in the data folder to a root where a shared store has a pack.
	linkSuffix = ".root"
	// abandonedAfter is how long another node's pack must be unchanged, and of no use, to be removed.
	abandonedAfter = 24 * time.Hour
)

// Shared reports whether packs are kept in their workspaces, and not in the data folder.
func (s *Store) Shared() bool { return s.sharedName != "" }

// Size returns the size of this node's pack of a plain root, or 0 if there is none.
func (s *Store) Size(ctx context.Context, root string) (int64, error) {
	path, err := s.packPath(filepath.Clean(root))
	if err != nil {
		return 0, unlessGone(err)
	}
	info, err := checkout.ReadOrFail(ctx, filepath.Dir(path), func() (fs.FileInfo, error) { return os.Stat(path) })
	if err != nil {
		return 0, unlessGone(err)
	}
	return info.Size(), nil
}

func unlessGone(err error) error {
	if errors.Is(err, errNoCheckout) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Pinned returns, by root, the snapshots that [Store.Keep] would keep for since without being asked to.
func (s *Store) Pinned(since time.Time) map[string][]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	pinned := map[string][]string{}
	for root := range s.recent {
		for _, top := range s.recentSince(root, since) {
			pinned[root] = append(pinned[root], top.String())
		}
	}
	return pinned
}

// SharedRoots returns the roots in which a shared store has taken snapshots, and which it has not left since.
func (s *Store) SharedRoots() ([]string, error) {
	dir := filepath.Join(s.data, folder)
	entries, err := os.ReadDir(dir)
	var roots []string
	for _, e := range entries {
		if !strings.HasSuffix(e.Name(), linkSuffix) {
			continue
		}
		if root, err := os.Readlink(filepath.Join(dir, e.Name())); err == nil {
			roots = append(roots, root)
		}
	}
	return roots, unlessGone(err)
}

func (s *Store) linkPath(root string) string {
	return filepath.Join(s.data, folder, shortHash(root)+linkSuffix)
}

// link lets SharedRoots find w's pack. The caller holds w's lock. Without a link the pack is only freed later.
func (s *Store) link(w *workspace) {
	if w.siblings == nil || w.linked {
		return
	}
	path := s.linkPath(w.root)
	_ = os.MkdirAll(filepath.Dir(path), 0o700)
	err := os.Symlink(w.root, path)
	w.linked = err == nil || errors.Is(err, fs.ErrExist)
}

// Leave follows a [Store.Keep] of nothing in a shared store. It removes the packs of nodes that
// are gone, since each of the others has freed its own long before. Once no pack is left,
// [Store.SharedRoots] no longer has the root.
func (s *Store) Leave(ctx context.Context, root string) error {
	if !s.Shared() {
		return nil // The packs beside root's are those of other roots.
	}
	_, err := view(ctx, s, root, func(w *workspace, _ *reader) (none struct{}, err error) {
		if err := w.lock(ctx); err != nil {
			return none, err
		}
		defer w.unlock()
		left, err := s.removeAbandoned(w)
		if err != nil || left > 0 {
			return none, err
		}
		w.linked = false
		return none, os.Remove(s.linkPath(w.root))
	})
	if errors.Is(err, errNoCheckout) {
		err = os.Remove(s.linkPath(filepath.Clean(root)))
	}
	return unlessGone(err)
}

func (s *Store) removeAbandoned(w *workspace) (left int, err error) {
	paths, err := packsBeside(w.packPath)
	for _, path := range paths {
		info, failure := os.Stat(path)
		if failure != nil || path == w.packPath || s.now().Sub(info.ModTime()) < abandonedAfter {
			left++
			continue
		}
		err = errors.Join(err, unlessGone(removePack(path)))
	}
	return left, err
}
