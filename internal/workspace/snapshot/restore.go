package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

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
	// The caller may give up while the work goes on. Whichever sets decided first wins:
	// either the caller returns and nothing is written, or the caller waits for the writes.
	var decided atomic.Bool
	applied := make(chan error, 1)
	_, err := view(ctx, s, root, func(w *workspace, r *reader) (none struct{}, err error) {
		if err := w.lock(ctx); err != nil {
			return none, err
		}
		defer w.unlock()
		at, err := s.locate(w.root, w.managed)
		if err != nil {
			return none, err
		}
		dir, err := safefile.OpenRoot(at.real)
		if err != nil {
			return none, err
		}
		defer dir.Close()
		job := restoration{reader: r, place: at, dir: dir, steps: map[string]*step{}, modes: w.depth().modes()}
		job.large = spender{budget: s.budget(at.real, true), ctx: context.WithoutCancel(ctx)}
		job.digester = digester{put: hashOnly, maxSize: s.limits.fileSize(w.depth())}
		if err := job.plan(ctx, changes); err != nil {
			return none, err
		}
		mayWrite := decided.CompareAndSwap(false, true)
		if mayWrite {
			applied <- job.apply()
		}
		return none, nil
	})
	nothingWritten := decided.CompareAndSwap(false, true)
	if nothingWritten {
		return err
	}
	return <-applied
}

// A restoration is one call of Restore. It reaches files only through dir, so that
// no link leads outside the workspace, not even one that appears meanwhile.
type restoration struct {
	*reader
	place
	dir      *os.Root
	steps    map[string]*step
	modes    uint16
	digester digester
	large    spender // writes the files that have chunks
}

// A step is the plan for one file.
type step struct {
	delta
	target   string // the snapshot that delta.to is from
	found    state  // what is on disk now
	obstacle string // a parent that is not a directory, or a directory in the file's place
}

func (s *step) deletes() bool { return s.to.kind == absent && s.found.kind != absent }

func (s *step) writes() bool { return s.to.kind != absent && s.found != s.to }

// conflicts reports whether the file is skipped, or is in neither of its two states.
func (s *step) conflicts() bool {
	if s.to.kind == skipped || s.found.kind == skipped {
		return true
	}
	return s.found != s.to && s.found != s.from
}

// plan looks at every file, and fails unless all can be restored.
func (r *restoration) plan(ctx context.Context, changes []Change) error {
	for _, c := range changes {
		if err := ctx.Err(); err != nil {
			return err
		}
		d, err := r.deltaOf(c)
		if err != nil {
			return err
		}
		if r.steps[c.File] != nil {
			return fmt.Errorf("%q is to be restored twice", c.File)
		}
		s := &step{delta: d, target: c.To}
		if s.found, s.obstacle, err = r.onDisk(c.File); err != nil {
			return err
		}
		r.steps[c.File] = s
	}
	var conflicts []string
	for file, s := range r.steps {
		switch {
		case s.conflicts():
			conflicts = append(conflicts, file)
		case !s.writes():
			// There is no content to check.
		case s.obstacle != "" && !r.deletesAll(s.obstacle):
			conflicts = append(conflicts, file)
		default:
			// Read the content now, so that a damaged pack fails before the first write.
			if err := r.copyTo(io.Discard, s.to); err != nil {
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

// onDisk returns what is at file now. Like a scan, it follows no link.
func (r *restoration) onDisk(file string) (found state, obstacle string, err error) {
	var info fs.FileInfo
	for _, at := range append(parents(file), file) {
		if r.hides(r.spelled, at) {
			return unreadable, "", nil
		}
		info, err = r.dir.Lstat(at)
		if errors.Is(err, fs.ErrNotExist) {
			return state{}, "", nil
		}
		if err != nil {
			return state{}, "", err
		}
		// Every parent must be a directory, and the file itself must not be.
		if isParent := at != file; info.IsDir() != isParent {
			return state{}, at, nil
		}
	}
	switch {
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := r.dir.Readlink(file)
		return state{kind: link, key: sha256.Sum256([]byte(target))}, "", err
	case !info.Mode().IsRegular() || info.Size() > r.digester.maxSize:
		return unreadable, "", nil
	}
	f, _, err := safefile.OpenIn(r.dir, file)
	if err != nil {
		return state{}, "", err
	}
	defer f.Close()
	found, err = r.digester.content(f)
	found.perm = uint16(info.Sys().(*syscall.Stat_t).Mode) & r.modes
	return found, "", err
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

// deletesAll reports whether the deletions leave no file at or beneath name.
func (r *restoration) deletesAll(name string) bool {
	if s := r.steps[name]; s != nil && s.deletes() {
		return true
	}
	names, err := r.namesIn(name)
	if err != nil {
		return false
	}
	for _, inner := range names {
		if !r.deletesAll(name + "/" + inner) {
			return false
		}
	}
	return true
}

// namesIn lists dir, which must not be a link.
func (r *restoration) namesIn(dir string) ([]string, error) {
	info, err := r.dir.Lstat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: syscall.ENOTDIR}
	}
	f, err := r.dir.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(-1)
}
