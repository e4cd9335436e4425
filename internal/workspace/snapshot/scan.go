package snapshot

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

const (
	// maxWorkers bounds the goroutines of one scan.
	maxWorkers = 8

	openDirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
)

// A scan brings a workspace's nodes up to date in three passes. The first only
// looks at names and stamps, so a workspace past the limits is refused before
// any of it is copied. The second reads the files that may have changed, and
// the third stores the trees above them.
type scan struct {
	ctx    context.Context
	fail   context.CancelCauseFunc
	limits limits
	pack   *pack
	began  time.Time
	data   unix.Stat_t // of the data folder

	spare   chan struct{} // holds a token for each extra goroutine
	workers sync.WaitGroup

	files, bytes atomic.Int64

	mu     sync.Mutex
	unread []unread
}

// unread is a file or link whose node is out of date.
type unread struct {
	path  string
	node  *node
	stamp stamp
}

// scan takes a snapshot. The caller holds w's turn.
func (s *Store) scan(w *workspace) (string, error) {
	p, err := s.packOf(w)
	if err != nil {
		return "", err
	}
	if w.siblings != nil && p.dropIfRemoved() {
		w.top = nil
	}
	c := &scan{limits: s.limits, pack: p, began: s.now()}
	c.spare = make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWorkers)-1)
	c.ctx, c.fail = context.WithCancelCause(s.life)
	defer c.fail(nil)
	if w.top == nil {
		// The folder must exist to be recognised, and may lie in the workspace.
		if err := os.MkdirAll(s.data, 0o700); err != nil {
			return "", err
		}
		w.top = new(node)
	}
	if err = unix.Stat(s.data, &c.data); err != nil {
		err = fmt.Errorf("the data folder %s: %w", s.data, err)
	} else {
		err = c.run(w.top, w.root)
	}
	if err != nil {
		p.abandon()
		w.top = nil // It may name objects of the abandoned batch.
		return "", err
	}
	w.weight.Store(c.files.Load() + int64(len(p.index)))
	return w.top.key.String(), nil
}

func (c *scan) run(top *node, root string) error {
	// The final slash lets the root itself be a link.
	if err := c.enter(top, strings.TrimSuffix(root, "/")+"/", gitignore.Rules{}); err != nil {
		c.fail(err)
	}
	c.workers.Wait()

	var next atomic.Int64
	for range min(cap(c.spare)+1, len(c.unread)) {
		c.workers.Go(func() {
			var buffer bytes.Buffer
			for i := next.Add(1) - 1; i < int64(len(c.unread)) && c.ctx.Err() == nil; i = next.Add(1) - 1 {
				c.read(c.unread[i], &buffer)
			}
		})
	}
	c.workers.Wait()
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	if _, err := top.seal(c.pack); err != nil {
		return err
	}
	return c.pack.commit()
}

// enter looks at the directory n, and sets off the same for those in it. Its
// error is for n alone.
func (c *scan) enter(n *node, path string, rules gitignore.Rules) error {
	fd, err := unix.Open(path, openDirFlags, 0)
	if err != nil {
		return err
	}
	path = strings.TrimSuffix(path, "/") + "/"
	inner, err := c.inspect(n, fd, path, rules)
	unix.Close(fd)
	if err != nil {
		return err
	}
	rules = n.listing.rules
	for _, child := range inner {
		descend := func() {
			if err := c.enter(child, path+child.name, rules); err != nil {
				c.excuse(err)
				child.listing = &listing{unreadable: true}
			}
		}
		select {
		case <-c.ctx.Done():
			return nil
		case c.spare <- struct{}{}:
			c.workers.Go(func() { descend(); <-c.spare })
		default:
			descend()
		}
	}
	return nil
}

// inspect updates the listing of the open directory n, and returns the
// directories to enter.
func (c *scan) inspect(n *node, fd int, path string, rules gitignore.Rules) (inner []*node, err error) {
	relisted, err := c.list(n, fd)
	if err != nil {
		return nil, err
	}
	l := n.listing
	rejudge := l.updateRules(rules, path, relisted)

	var st unix.Stat_t
	var size int64
	var stale []unread
	for i := range l.children {
		child := &l.children[i]
		child.judged = child.judged && !rejudge
		if err := unix.Fstatat(fd, child.name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			c.excuse(err)
			l.stale = child.skip(unreadable) || l.stale
			continue
		}
		now := stampOf(&st)
		if isDir := now.is(unix.S_IFDIR); !child.judged || child.isDir != isDir {
			child.judged, child.isDir, child.ignored = true, isDir, l.rules.Ignores(path+child.name, isDir)
		}
		switch {
		case child.isDir && !child.ignored:
			inner = append(inner, child)
		case child.ignored:
			l.stale = child.skip(c.leftOut(Ignored, fd, child.name, &st)) || l.stale
		case !now.is(unix.S_IFREG) && !now.is(unix.S_IFLNK):
			l.stale = child.skip(unreadable) || l.stale
		case now.size > maxFileSize:
			l.stale = child.skip(c.leftOut(TooLarge, fd, child.name, &st)) || l.stale
		default:
			if size += now.size; now != child.stamp {
				stale, l.stale = append(stale, unread{path + child.name, child, now}), true
			}
		}
	}
	if c.bytes.Add(size) > c.limits.bytes {
		c.fail(fmt.Errorf("%w: it has over %d bytes that are not ignored", ErrTooLarge, c.limits.bytes))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unread = append(c.unread, stale...)
	return inner, nil
}

// list reads the names in the open directory n, unless its stamp vouches for them.
func (c *scan) list(n *node, fd int) (relisted bool, err error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return false, err
	} else if c.isDataFolder(&st) {
		return false, errors.New("it is the host's data folder")
	}
	now := stampOf(&st)
	if n.listing == nil {
		n.listing, n.stamp = new(listing), stamp{}
	}
	if relisted = now != n.stamp; relisted {
		names, err := readNames(fd, c.limits.files+1) // One may be .git.
		if err != nil {
			return false, err
		}
		slices.Sort(names)
		n.listing.relist(slices.Compact(names))
		n.listing.perm, n.stamp = now.perm(), c.vouching(now)
	}
	if c.files.Add(int64(len(n.listing.children))) > c.limits.files {
		c.fail(fmt.Errorf("%w: it has over %d files that are not ignored", ErrTooLarge, c.limits.files))
	}
	return relisted, nil
}

func (c *scan) isDataFolder(st *unix.Stat_t) bool {
	return st.Dev == c.data.Dev && st.Ino == c.data.Ino
}

// readNames lists the open directory fd, and stops once it has more than limit names.
func readNames(fd int, limit int64) (names []string, err error) {
	var buffer [8 << 10]byte
	for int64(len(names)) <= limit {
		size, err := unix.ReadDirent(fd, buffer[:])
		if err != nil || size == 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:size], -1, names)
	}
	return names, nil
}

// read stores a file or link. Its stamp was taken first, so that a write in
// between shows in the next scan.
func (c *scan) read(u unread, buffer *bytes.Buffer) {
	now := state{kind: regular, perm: u.stamp.perm()}
	buffer.Reset()
	var err error
	if u.stamp.is(unix.S_IFLNK) {
		var target string
		target, err = os.Readlink(u.path)
		buffer.WriteString(target)
		now = state{kind: link}
	} else {
		var f *os.File
		f, _, err = safefile.Open(u.path, safefile.NoFollow|safefile.TypeChecked)
		if err == nil {
			err = readAndClose(buffer, f)
		}
	}
	if err != nil {
		c.excuse(err)
		u.node.skip(unreadable)
		return
	}
	if now.key, err = c.pack.put(buffer.Bytes()); err != nil {
		c.fail(err)
	}
	u.node.state, u.node.stamp, u.node.listing = now, c.vouching(u.stamp), nil
}

func readAndClose(buffer *bytes.Buffer, f *os.File) error {
	defer f.Close()
	n, err := buffer.ReadFrom(io.LimitReader(f, maxFileSize+1))
	if n > maxFileSize {
		return unix.EFBIG
	}
	return err
}

// vouching returns s if it can vouch for what this scan reads, and else zero.
func (c *scan) vouching(s stamp) stamp {
	if s.settled(c.began) {
		return s
	}
	return stamp{}
}

// excuse lets a path that cannot be read be skipped, unless the fault is the host's.
func (c *scan) excuse(err error) {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
		c.fail(err)
	}
}
