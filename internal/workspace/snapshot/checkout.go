package snapshot

import (
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinkTarget is more than any system allows.
const maxLinkTarget = 64 << 10

// Checkout makes a managed root equal to a snapshot, and creates it if need be. It leaves alone
// what is [Store.Unkept], and the alternates of a git directory that stays. It follows no
// link in root, and syncs nothing. If it fails half-way, another call mends that.
func (s *Store) Checkout(ctx context.Context, root, id string) error {
	return s.checkout(ctx, root, id, "")
}

// Reset is Checkout for a root in use: it also leaves alone what git ignores there now, and the
// directories that lead to that.
func (s *Store) Reset(ctx context.Context, root, id string) error {
	defer s.Hold(root)()
	now, err := s.Take(ctx, root)
	if err != nil {
		return err
	}
	return s.checkout(ctx, root, id, now)
}

// checkout takes the id of what root holds now, or "" if that is not known.
func (s *Store) checkout(ctx context.Context, root, id, now string) error {
	err := s.useAlone(ctx, root, func(w *workspace, r *reader) error {
		if !w.managed {
			return errors.New("it is not managed")
		}
		top, err := r.root(id)
		if err != nil {
			return err
		}
		want := goal{entry: entry{state: top}}
		if now != "" {
			if want.now, err = r.root(now); err != nil {
				return err
			}
		}
		if err := r.check(ctx, top.key, map[object]bool{}); err != nil {
			return err
		}
		if err := os.MkdirAll(w.root, 0o755); err != nil {
			return err
		}
		fd, err := unix.Open(w.root, openDirFlags, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		c := &checkoutJob{
			reader:   r,
			ctx:      ctx,
			root:     w.root,
			out:      spender{budget: s.budget(w.root, true), ctx: ctx},
			digester: digester{put: hashOnly, maxSize: s.limits.wholeFile},
		}
		return c.fill(fd, "/", want)
	})
	if err != nil {
		return fmt.Errorf("check out a snapshot in %s: %w", root, err)
	}
	return nil
}

// A checkoutJob is one call of Checkout. It works from open directories, one name at a time, so
// no link can lead it elsewhere. Its paths are from the root, with a leading slash.
type checkoutJob struct {
	*reader
	ctx      context.Context
	root     string
	out      spender
	digester digester
	deflater *zlib.Writer
}

// A goal is what a name is to hold.
type goal struct {
	entry
	now state // what a snapshot has just found there, if one was taken
}

// reached reports whether the name is to be left as it is.
func (g goal) reached() bool {
	if g.kind != absent {
		return g.kind == skipped || g.state == g.now
	}
	return g.now.isIgnored()
}

// fill makes the open directory at path, which has a final slash, hold what want does.
func (c *checkoutJob) fill(dir int, path string, want goal) error {
	entries, err := c.entries(want.state)
	if err != nil {
		return err
	}
	found, err := c.entries(want.now)
	if err != nil {
		return err
	}
	names, err := readNames(dir, math.MaxInt64)
	if err != nil {
		return err
	}
	// Deletions come first, to make room. An index is written after the files that it describes.
	var steps, git []entry
	for _, name := range names {
		kept := find(entries, name)
		// A clone's version of a file that has since been untracked and ignored would pass for the latest.
		outdated := kept.isIgnored() && want.now.kind == absent
		borrows := want.kind == directory && isAlternates(path+name)
		if outdated || (kept.kind == absent && !borrows) {
			steps = append(steps, entry{name: name})
		}
	}
	for _, e := range entries {
		if e.name == gitName {
			git = append(git, e)
		} else {
			steps = append(steps, e)
		}
	}
	for _, e := range append(steps, git...) {
		if err := c.place(dir, path, goal{entry: e, now: find(found, e.name)}); err != nil {
			return err
		}
	}
	return context.Cause(c.ctx)
}

// place makes one name in an open directory as want says.
func (c *checkoutJob) place(dir int, parent string, want goal) error {
	path := parent + want.name
	if want.name == "" || want.name == "." || want.name == ".." || strings.Contains(want.name, "/") {
		return fmt.Errorf("the snapshot has the name %q in %q", want.name, parent)
	}
	if want.reached() {
		return nil
	}
	var st unix.Stat_t
	err := unix.Fstatat(dir, want.name, &st, unix.AT_SYMLINK_NOFOLLOW)
	if err == nil {
		var done bool
		if done, err = c.reuseOrRemove(dir, path, want, stampOf(&st)); done {
			return atPath(path, err)
		}
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return atPath(path, err)
	}
	return atPath(path, c.create(dir, path, want))
}

// atPath adds to err the path at which it arose, unless it has one.
func atPath(path string, err error) error {
	if _, named := errors.AsType[*fs.PathError](err); named || err == nil {
		return err
	}
	return &fs.PathError{Op: "write", Path: path[1:], Err: err}
}

// reuseOrRemove deals with what is at a name already. It reports whether that is now as wanted.
func (c *checkoutJob) reuseOrRemove(dir int, path string, want goal, found stamp) (done bool, err error) {
	if !found.is(unix.S_IFDIR) {
		if found.is(unix.S_IFREG) && want.kind == regular && c.holds(dir, path, want, found) {
			return true, nil
		}
		return false, unix.Unlinkat(dir, want.name, 0)
	}
	if found.mode&0o700 != 0o700 {
		if err := unix.Fchmodat(dir, want.name, 0o700, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, unix.EOPNOTSUPP) {
			// Linux before 6.6 cannot refuse a link here. It was a directory a moment ago.
			_ = unix.Fchmodat(dir, want.name, 0o700, 0) // If this fails, so does the next step.
		}
	}
	if want.kind != directory && want.kind != absent {
		want.now = state{} // Nothing in it can stay.
	}
	if err := c.enter(dir, path, want); err != nil || want.kind == directory {
		return true, err
	}
	err = unix.Unlinkat(dir, want.name, unix.AT_REMOVEDIR)
	if errors.Is(err, unix.ENOTEMPTY) && want.kind == absent {
		return true, nil // It holds something that is left alone.
	}
	return false, err
}

// holds reports whether a file is as wanted already.
func (c *checkoutJob) holds(dir int, path string, want goal, found stamp) bool {
	if found.perm(wholeModes) != want.perm {
		return false
	}
	f, err := openAt(dir, want.name, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return false
	}
	defer f.Close()
	now, err := c.digester.file(f, suggestedForm(path))
	now.perm = want.perm
	return err == nil && now == want.state
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// enter fills a directory and then sets its mode, which may forbid writing. It empties one that is not wanted.
func (c *checkoutJob) enter(dir int, path string, want goal) error {
	fd, err := unix.Openat(dir, want.name, openDirFlags, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := c.fill(fd, path+"/", want); err != nil || want.kind != directory {
		return err
	}
	return unix.Fchmod(fd, uint32(want.perm))
}

func (c *checkoutJob) create(dir int, path string, want goal) error {
	switch want.kind {
	case directory:
		if err := unix.Mkdirat(dir, want.name, 0o700); err != nil {
			return err
		}
		return c.enter(dir, path, want)
	case link:
		target, err := c.content(want.state, maxLinkTarget)
		if err != nil {
			return err
		}
		return unix.Symlinkat(string(target), dir, want.name)
	case regular:
		f, err := openAt(dir, want.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
		if err != nil {
			return err
		}
		c.out.file = f
		err = c.writeContent(&c.out, path, want.state)
		if err := errors.Join(err, unix.Fchmod(int(f.Fd()), uint32(want.perm)), f.Close()); err != nil {
			_ = unix.Unlinkat(dir, want.name, 0) // The disk may be full.
			return err
		}
	}
	return nil
}

func (c *checkoutJob) writeContent(w io.Writer, path string, want state) error {
	if want.form.isLoose() {
		if c.deflater == nil {
			c.deflater, _ = zlib.NewWriterLevel(nil, zlib.BestSpeed) // The level is valid.
		}
		return c.writeLooseObject(w, c.deflater, want)
	}
	worktree, beside := strings.CutSuffix(path, "/.git/index")
	if want.form != gitIndex || !beside {
		return c.copyTo(w, want)
	}
	x, err := c.index(want)
	if err != nil {
		return err
	}
	real, err := filepath.EvalSymlinks(c.root)
	if err != nil {
		return err
	}
	x.walk(func(e indexEntry) { x.refresh(e, real+worktree) })
	_, err = w.Write(x.file())
	return err
}
