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

	openDirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW |
		unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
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
	place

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

// scan takes a snapshot. The caller holds w.exclusive.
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
	c.ctx, c.fail = context.WithCancelCause(s.ctx)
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
		c.place, err = s.locate(w.root)
	}
	if err == nil {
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

// run makes the three passes, and commits the result.
func (c *scan) run(top *node, root string) error {
	if err := c.enter(top, strings.TrimSuffix(root, "/")+"/", gitignore.Rules{}); err != nil {
		c.fail(err)
	}
	c.workers.Wait()

	c.readFiles()
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	if _, err := top.storeTrees(c.pack); err != nil {
		return err
	}
	return c.pack.commit()
}

// readFiles is the second pass: it reads the files in c.unread, in parallel.
func (c *scan) readFiles() {
	var taken atomic.Int64
	for range min(cap(c.spare)+1, len(c.unread)) {
		c.workers.Go(func() {
			var buffer bytes.Buffer
			for c.ctx.Err() == nil {
				i := taken.Add(1) - 1
				if i >= int64(len(c.unread)) {
					return
				}
				c.read(c.unread[i], &buffer)
			}
		})
	}
	c.workers.Wait()
}

// enter inspects the directory n and then its subdirectories, on spare goroutines if there
// are any. It returns only n's own error: a subdirectory that fails is skipped.
func (c *scan) enter(n *node, path string, rules gitignore.Rules) error {
	fd, err := safefile.OpenDirFD(c.realPath(path))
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
				c.failIfExhausted(err)
				child.listing = &listing{unreadable: true}
			}
		}
		select {
		case <-c.ctx.Done():
			return nil
		case c.spare <- struct{}{}:
			c.workers.Go(func() {
				descend()
				<-c.spare
			})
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
	rulesChanged := l.updateRules(rules, path, relisted)

	var st unix.Stat_t
	var size int64
	var stale []unread
	for i := range l.children {
		child := &l.children[i]
		child.classified = child.classified && !rulesChanged
		if err := unix.Fstatat(fd, child.name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			c.failIfExhausted(err)
			l.skipChild(child, unreadable)
			continue
		}
		now := stampOf(&st)
		if isDir := now.is(unix.S_IFDIR); !child.classified || child.isDir != isDir {
			child.classified = true
			child.isDir = isDir
			child.ignored = l.rules.Ignores(path+child.name, isDir)
		}
		switch {
		case c.hides(path, child.name):
			l.skipChild(child, unreadable)
		case child.isDir && !child.ignored:
			inner = append(inner, child)
		case child.ignored:
			l.skipChild(child, c.skippedState(Ignored, fd, child.name, &st))
		case !now.is(unix.S_IFREG) && !now.is(unix.S_IFLNK):
			l.skipChild(child, unreadable)
		case now.size > maxFileSize:
			l.skipChild(child, c.skippedState(TooLarge, fd, child.name, &st))
		default:
			size += now.size
			if now != child.stamp {
				stale = append(stale, unread{path: path + child.name, node: child, stamp: now})
				l.stale = true
			}
		}
	}
	totalBytes := c.bytes.Add(size)
	if totalBytes > c.limits.bytes {
		c.fail(fmt.Errorf("%w: it has over %d bytes that are not ignored", ErrTooLarge, c.limits.bytes))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unread = append(c.unread, stale...)
	return inner, nil
}

// list reads the names in the open directory n, unless its stamp shows that they are unchanged.
func (c *scan) list(n *node, fd int) (relisted bool, err error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return false, err
	}
	if c.isDataFolder(&st) {
		return false, errors.New("it is the host's data folder")
	}
	now := stampOf(&st)
	if n.listing == nil {
		n.listing = new(listing)
		n.stamp = stamp{}
	}
	relisted = now != n.stamp
	if relisted {
		names, err := readNames(fd, c.limits.files+1) // One may be .git.
		if err != nil {
			return false, err
		}
		slices.Sort(names)
		n.listing.relist(slices.Compact(names))
		n.listing.perm = now.perm()
		n.stamp = c.reliableOrZero(now)
	}
	totalFiles := c.files.Add(int64(len(n.listing.children)))
	if totalFiles > c.limits.files {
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
		f, _, err = safefile.Open(c.realPath(u.path), safefile.NoLinks|safefile.TypeChecked)
		if err == nil {
			err = readAndClose(buffer, f)
		}
	}
	if err != nil {
		c.failIfExhausted(err)
		u.node.skip(unreadable)
		return
	}
	if now.key, err = c.pack.put(buffer.Bytes()); err != nil {
		c.fail(err)
	}
	u.node.state = now
	u.node.stamp = c.reliableOrZero(u.stamp)
	u.node.listing = nil
}

func readAndClose(buffer *bytes.Buffer, f *os.File) error {
	defer f.Close()
	n, err := buffer.ReadFrom(io.LimitReader(f, maxFileSize+1))
	if n > maxFileSize {
		return unix.EFBIG
	}
	return err
}

// reliableOrZero returns s, or zero if s is too recent for the next scan to rely on.
func (c *scan) reliableOrZero(s stamp) stamp {
	if s.reliableAt(c.began) {
		return s
	}
	return stamp{}
}

// failIfExhausted fails the scan if err means that the host is out of descriptors or
// memory. Any other error only makes the scan skip a path.
func (c *scan) failIfExhausted(err error) {
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
		c.fail(err)
	}
}
