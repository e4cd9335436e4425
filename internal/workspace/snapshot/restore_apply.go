package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

// apply deletes first, since that may make room for what is written.
func (r *restoration) apply() error {
	steps := slices.SortedFunc(maps.Values(r.steps), func(a, b *step) int { return strings.Compare(a.file, b.file) })
	// dirs are the directories to sync. They include those of files that are already in
	// place, because an earlier call may have died before its syncs.
	dirs := map[string]bool{".": true}
	for _, s := range steps {
		for _, dir := range parents(s.file) {
			dirs[dir] = true
		}
		if s.to.kind == absent && s.from.kind != absent && s.obstacle == "" {
			if err := r.remove(s); err != nil {
				return fmt.Errorf("delete %q: %w", s.file, err)
			}
		}
	}
	for _, s := range steps {
		if s.writes() {
			if err := r.write(s); err != nil {
				return fmt.Errorf("restore %q: %w", s.file, err)
			}
		}
	}
	for dir := range dirs {
		// A directory that is gone was deleted, and its parent's sync covers that.
		if info, err := r.dir.Lstat(dir); err == nil && info.IsDir() {
			if err := r.syncDir(dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restoration) syncDir(dir string) error {
	f, err := r.dir.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// remove deletes a file, and the empty directories above it that its snapshot lacks.
func (r *restoration) remove(s *step) error {
	if s.deletes() {
		if err := r.dir.Remove(s.file); err != nil {
			return err
		}
	}
	for _, dir := range slices.Backward(parents(s.file)) {
		wanted, err := r.lookup(s.target, dir)
		if err != nil || wanted.kind == directory {
			return err
		}
		_ = r.dir.Remove(dir) // This fails, as it should, if dir is not empty.
	}
	return nil
}

// removeEmpty deletes dir if it holds nothing but empty directories, at any depth.
func (r *restoration) removeEmpty(dir string) error {
	names, err := r.namesIn(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, name := range names {
		err = errors.Join(err, r.removeEmpty(dir+"/"+name))
	}
	if err != nil {
		return err
	}
	return r.dir.Remove(dir)
}

// write puts one file or link back, and creates the directories above it.
func (r *restoration) write(s *step) error {
	if s.obstacle == s.file {
		if err := r.removeEmpty(s.file); err != nil {
			return err
		}
	}
	for _, dir := range parents(s.file) {
		wanted, err := r.lookup(s.target, dir)
		if err == nil {
			err = r.dir.Mkdir(dir, fs.FileMode(wanted.perm).Perm()|0o700)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if s.to.kind == link {
		return r.writeLink(s.file, s.to)
	}
	return r.writeFile(s.file, s.to)
}

// temporaryFor returns a file's temporary name. It is always the same, so that repeating
// a restore cleans up after a crash.
func temporaryFor(file string) string {
	sum := sha256.Sum256([]byte(file))
	return path.Join(path.Dir(file), fmt.Sprintf(".troupe-restore-%x", sum[:8]))
}

func (r *restoration) writeFile(file string, to state) error {
	draft, err := atomicfile.NewDraftIn(r.dir, temporaryFor(file), 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	var out io.Writer = draft
	if to.chunked {
		r.large.file = draft
		out = &r.large
	}
	if err := r.copyTo(out, to); err != nil {
		return err
	}
	if err := syscall.Fchmod(int(draft.Fd()), uint32(to.perm)); err != nil {
		return err
	}
	return draft.Commit(file)
}

func (r *restoration) writeLink(file string, to state) error {
	target, err := r.content(to, maxLinkTarget)
	if err != nil {
		return err
	}
	temporary := temporaryFor(file)
	_ = r.dir.Remove(temporary)
	if err := r.dir.Symlink(string(target), temporary); err != nil {
		return err
	}
	if err := r.dir.Rename(temporary, file); err != nil {
		_ = r.dir.Remove(temporary)
		return err
	}
	return nil
}
