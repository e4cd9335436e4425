package snapshot

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/safefile"
)

// maxNamed is how many files the message of a ConflictError names.
const maxNamed = 20

// A Change puts File back to its content in snapshot To, or deletes it if it is
// absent there, provided that it now has its content in snapshot From.
type Change struct{ File, From, To string }

// A ConflictError lists the files that made Restore refuse. Each is in neither
// of its two states, was skipped by a snapshot, or has something in its way.
type ConflictError struct{ Files []string }

func (e *ConflictError) Error() string {
	text := fmt.Sprintf("files have changed since the snapshot: %q", e.Files[:min(len(e.Files), maxNamed)])
	if more := len(e.Files) - maxNamed; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// Restore makes all of changes, or none if there is a [*ConflictError]. Each
// file is replaced atomically and synced. A file that is already as in To is
// left alone, so repeating the call mends one that failed half-way. Once the
// first file is written, neither ctx nor a mount that hangs stops it.
func (s *Store) Restore(ctx context.Context, root string, changes []Change) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.limits.scanTime, stuckError(root))
	defer cancel()
	// Whoever sets decided first chooses: the caller to give up, or the restoration to write.
	var decided atomic.Bool
	applied := make(chan error, 1)
	_, err := view(ctx, s, root, func(w *workspace, r *reader) (none struct{}, err error) {
		select {
		case w.turn <- struct{}{}:
			defer func() { <-w.turn }()
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
		dir, err := os.OpenRoot(w.root)
		if err != nil {
			return none, err
		}
		defer dir.Close()
		job := restoration{reader: r, dir: dir, steps: map[string]*step{}}
		if err := job.plan(ctx, changes); err != nil {
			return none, err
		}
		if decided.CompareAndSwap(false, true) {
			applied <- job.apply()
		}
		return none, nil
	})
	if decided.CompareAndSwap(false, true) {
		return err
	}
	return <-applied
}

// A restoration is one call of Restore. All its access goes through dir, which
// no link leads out of, not even one that appears meanwhile.
type restoration struct {
	*reader
	dir   *os.Root
	steps map[string]*step
}

type step struct {
	delta
	target   string // the snapshot that delta.to is from
	found    state
	obstacle string // a parent that is no directory, or a directory in the file's place
}

func (s *step) deletes() bool { return s.to.kind == absent && s.found.kind != absent }

func (s *step) writes() bool { return s.to.kind != absent && s.found != s.to }

// plan looks at every file, and fails unless all can be restored.
func (r *restoration) plan(ctx context.Context, changes []Change) error {
	for _, c := range changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		d, err := r.deltaOf(c)
		if err != nil {
			return err
		} else if r.steps[c.File] != nil {
			return fmt.Errorf("%q is to be restored twice", c.File)
		}
		s := &step{delta: d, target: c.To}
		if s.found, s.obstacle, err = r.look(c.File); err != nil {
			return err
		}
		r.steps[c.File] = s
	}
	var conflicts []string
	for file, s := range r.steps {
		switch {
		case s.to.kind == skipped, s.found.kind == skipped, s.found != s.to && s.found != s.from:
			conflicts = append(conflicts, file)
		case !s.writes():
		case s.obstacle != "" && !r.clears(s.obstacle):
			conflicts = append(conflicts, file)
		default:
			if _, err := r.content(s.to); err != nil { // Damage must show before the first write.
				return err
			}
		}
	}
	if len(conflicts) > 0 {
		slices.Sort(conflicts)
		return &ConflictError{conflicts}
	}
	return ctx.Err()
}

// look returns what is at file now. Like a scan, it follows no link.
func (r *restoration) look(file string) (found state, obstacle string, err error) {
	var info fs.FileInfo
	for _, at := range append(parents(file), file) {
		if info, err = r.dir.Lstat(at); errors.Is(err, fs.ErrNotExist) {
			return state{}, "", nil
		} else if err != nil {
			return state{}, "", err
		}
		if info.IsDir() == (at == file) {
			return state{}, at, nil
		}
	}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := r.dir.Readlink(file)
		return state{kind: link, key: sha256.Sum256([]byte(target))}, "", err
	case !info.Mode().IsRegular() || info.Size() > maxFileSize:
		return unreadable, "", nil
	}
	f, _, err := safefile.OpenIn(r.dir, file)
	if err != nil {
		return state{}, "", err
	}
	var content bytes.Buffer
	err = readAndClose(&content, f)
	return state{regular, uint16(info.Mode().Perm()), sha256.Sum256(content.Bytes())}, "", err
}

// parents lists the directories above file, outermost first, without the root.
func parents(file string) (dirs []string) {
	for i := range len(file) {
		if file[i] == '/' {
			dirs = append(dirs, file[:i])
		}
	}
	return dirs
}

// clears reports whether the deletions leave no file at or beneath name.
func (r *restoration) clears(name string) bool {
	if s := r.steps[name]; s != nil && s.deletes() {
		return true
	}
	names, err := r.namesIn(name)
	return err == nil && !slices.ContainsFunc(names, func(inner string) bool { return !r.clears(name + "/" + inner) })
}

// namesIn lists dir, which must not be a link.
func (r *restoration) namesIn(dir string) ([]string, error) {
	if info, err := r.dir.Lstat(dir); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: syscall.ENOTDIR}
	}
	f, err := r.dir.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}

// apply deletes first, since that may make room for what is written.
func (r *restoration) apply() error {
	steps := slices.SortedFunc(maps.Values(r.steps), func(a, b *step) int { return strings.Compare(a.file, b.file) })
	// Also those of files that were already in place: an earlier call may have died before its syncs.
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
		// One that is not there was deleted, and its parent's sync covers that.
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
		_ = r.dir.Remove(dir) // One that still holds something stays.
	}
	return nil
}

// removeEmpty deletes dir if it holds nothing but directories that do the same.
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

func (r *restoration) write(s *step) error {
	content, err := r.content(s.to)
	if err != nil {
		return err
	}
	if s.obstacle == s.file {
		if err := r.removeEmpty(s.file); err != nil {
			return err
		}
	}
	for _, dir := range parents(s.file) {
		wanted, err := r.lookup(s.target, dir)
		if err == nil {
			err = r.dir.Mkdir(dir, fs.FileMode(wanted.perm)|0o700)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if s.to.kind == link {
		return r.writeLink(s.file, string(content))
	}
	return r.writeFile(s.file, content, fs.FileMode(s.to.perm))
}

// temporaryFor always gives the same name, so that a repeat clears what a crash left.
func temporaryFor(file string) string {
	sum := sha256.Sum256([]byte(file))
	return path.Join(path.Dir(file), fmt.Sprintf(".troupe-restore-%x", sum[:8]))
}

func (r *restoration) writeFile(file string, content []byte, mode fs.FileMode) error {
	draft, err := atomicfile.NewDraftIn(r.dir, temporaryFor(file), 0o600)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := draft.Write(content); err != nil {
		return err
	}
	if err := draft.Chmod(mode); err != nil {
		return err
	}
	return draft.Commit(file)
}

func (r *restoration) writeLink(file, target string) error {
	temporary := temporaryFor(file)
	_ = r.dir.Remove(temporary)
	if err := r.dir.Symlink(target, temporary); err != nil {
		return err
	}
	if err := r.dir.Rename(temporary, file); err != nil {
		_ = r.dir.Remove(temporary)
		return err
	}
	return nil
}
