package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

// Manage makes snapshots of root whole: they hold its git directories and its large files too.
// Roots with the same repository, which is any stable name, share the objects of their bases.
// The mark is only in memory, so call Manage before any other use of root.
func (s *Store) Manage(root, repository string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bases[filepath.Clean(root)] = s.basePath(repository)
}

// Unmanage drops root's mark and all its snapshots, but not its base. The mark need not be there.
func (s *Store) Unmanage(_ context.Context, root string) error {
	root = filepath.Clean(root)
	s.mu.Lock()
	delete(s.bases, root)
	s.mu.Unlock()
	w, err := s.acquireManaged(root)
	if err != nil {
		return err
	}
	defer s.release(w)
	return s.drop(w)
}

// ForgetBase drops all bases of a repository. The snapshots of its roots lean on them, so
// none of those may be left on this disk.
func (s *Store) ForgetBase(_ context.Context, repository string) error {
	path := s.basePath(repository)
	w, err := s.acquireBase(path)
	if err != nil {
		return err
	}
	defer s.release(w)
	if err := s.drop(w); err != nil {
		return err
	}
	return os.RemoveAll(path + commitsSuffix)
}

// commitsSuffix ends the name of the folder in which a base pack's ids are filed by commit.
const commitsSuffix = ".commits"

func (s *Store) basePath(repository string) string {
	return filepath.Join(s.data, folder, "bases", shortHash(repository)+packSuffix)
}

// managedPath goes by root's place in the data folder, so that the folder can be moved.
func (s *Store) managedPath(root string) string {
	return filepath.Join(s.data, folder, "managed", shortHash(strings.TrimPrefix(root, s.data+"/"))+packSuffix)
}

// baseOf returns the path of a managed root's base pack, and "" for any other root.
func (s *Store) baseOf(root string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bases[filepath.Clean(root)]
}

// TakeBase records a managed root that is a pristine checkout of commit, in the pack that its
// repository's roots share. A base holds only what is the same on every node: the files with
// the modes that git knows, and the indexes. If this node has recorded the commit before,
// TakeBase does not look at root. With "" for commit it always does.
func (s *Store) TakeBase(ctx context.Context, root, commit string) (id string, err error) {
	root = filepath.Clean(root)
	path := s.baseOf(root)
	if path == "" {
		return "", fmt.Errorf("%s has no base, since it is not managed", root)
	}
	w, err := s.acquireBase(path)
	if err != nil {
		return "", err
	}
	defer s.release(w)
	w.forgetting.RLock()
	defer w.forgetting.RUnlock()
	p, err := s.packOf(w)
	if err != nil {
		return "", err
	}
	r := &reader{pack: p}
	note := filepath.Join(path+commitsSuffix, shortHash(commit))
	noted := func() bool {
		text, _ := os.ReadFile(note) // Without the note, the base is taken again.
		id = string(text)
		_, err := r.root(id)
		return err == nil && commit != ""
	}
	if noted() {
		return id, nil
	}
	if err := w.lock(ctx); err != nil {
		return "", err
	}
	defer w.unlock()
	if noted() {
		return id, nil
	}
	top := new(node)
	if err := s.newScan(r, pristine).run(ctx, top, root); err != nil {
		return "", fmt.Errorf("snapshot %s: %w", root, err)
	}
	w.weight.Store(int64(len(p.index)))
	id = top.key.String()
	return id, errors.Join(os.MkdirAll(filepath.Dir(note), 0o700), atomicfile.Write(note, []byte(id), 0o600))
}
