package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/safefile"
)

const (
	// maxWorkers bounds the goroutines of one scan.
	maxWorkers = 8
	// maxRounds bounds how often one scan starts over.
	maxRounds = 4

	openDirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW |
		unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
)

// A depth says how much of a root a scan records.
type depth byte

const (
	plain    depth = iota // what undo needs
	whole                 // all that a managed root needs to be made again
	pristine              // the part of that which is the same in every checkout of a commit
)

func (w *workspace) depth() depth {
	if w.managed {
		return whole
	}
	return plain
}

func (d depth) modes() uint16 {
	if d == plain {
		return plainModes
	}
	return wholeModes
}

// fileSize returns the size of the largest file that is kept.
func (l limits) fileSize(d depth) int64 {
	if d == plain {
		return maxFileSize
	}
	return l.wholeFile
}

// errCrowded is a directory whose names a managed root has no room for.
var errCrowded = errors.New("it has too many names")

// A scan brings a workspace's nodes up to date in three passes. The first only
// looks at names and stamps, so a workspace past the limits is refused before
// any of it is copied. The second reads the files that may have changed, and
// the third stores the trees above them.
type scan struct {
	ctx      context.Context
	fail     context.CancelCauseFunc
	store    *Store
	limits   limits
	objects  *reader
	depth    depth
	shortage *shortage // if the disk has had no room for this root, and that lasts
	began    time.Time
	data     unix.Stat_t // of the data folder
	place
	// freshFrom, if set, is a base whose files the root is known to have unchanged.
	freshFrom string

	spare   chan struct{} // holds a token for each extra goroutine
	workers sync.WaitGroup

	files, bytes atomic.Int64
	overflowed   atomic.Bool     // A directory was left out for the names in others.
	crowded      map[string]bool // directories to leave out
	gitChanged   bool

	mu     sync.Mutex
	unread []unread
}

// unread is a file or link whose node is out of date.
type unread struct {
	path  string
	node  *node
	stamp stamp
}

func (s *Store) newScan(objects *reader, d depth) *scan {
	return &scan{
		store:   s,
		limits:  s.limits,
		objects: objects,
		depth:   d,
		spare:   make(chan struct{}, min(runtime.GOMAXPROCS(0), maxWorkers)-1),
	}
}

// scan takes a snapshot. The caller holds w's lock.
func (s *Store) scan(w *workspace, r *reader, freshFrom string) (string, error) {
	if w.siblings != nil && r.pack.dropIfRemoved() {
		w.top = nil
	}
	// The folder must exist to be recognised, and may lie in the workspace.
	if w.top == nil {
		if err := os.MkdirAll(s.data, 0o700); err != nil {
			return "", err
		}
		w.top = new(node)
	}
	c := s.newScan(r, w.depth())
	c.shortage = w.shortage
	c.freshFrom = freshFrom
	err := c.run(s.ctx, w.top, w.root)
	for range sparingSizes {
		if !errors.Is(err, ErrNoSpace) || c.shortage == nil || c.shortage.largest == 0 {
			break
		}
		w.top = new(node)
		err = c.run(s.ctx, w.top, w.root)
	}
	w.shortage = c.shortage
	if err != nil {
		w.top = nil // It may name objects of the abandoned batch.
		return "", err
	}
	w.weight.Store(c.files.Load() + int64(len(r.pack.index)))
	s.noteRecent(w, w.top.key)
	return w.top.key.String(), nil
}

// run brings top up to date, and commits the result or nothing.
func (c *scan) run(ctx context.Context, top *node, root string) (err error) {
	c.ctx, c.fail = context.WithCancelCause(ctx)
	defer c.fail(nil)
	if err := unix.Stat(c.store.data, &c.data); err != nil {
		return fmt.Errorf("the data folder %s: %w", c.store.data, err)
	}
	if c.place, err = c.store.locate(root, c.depth != plain); err != nil {
		return err
	}
	if c.depth == whole {
		c.objects.pack.budget.exported = c.store.ExportsOnDisk
		defer func() { c.objects.pack.budget.exported = false }()
	}
	// Git may be at work meanwhile, and a ref that was read after the objects were listed would name
	// a commit that the snapshot lacks. So the scan goes on until the git directories hold still.
	for range maxRounds {
		c.gitChanged = false
		err = c.round(top)
		if err != nil || !c.gitChanged || c.depth != whole || c.freshFrom != "" {
			break
		}
	}
	if err == nil {
		err = c.objects.pack.commit()
	}
	if err == nil {
		return nil
	}
	spent := c.objects.pack.end - c.objects.pack.synced
	c.objects.pack.abandon()
	if errors.Is(err, ErrNoSpace) && spent > smallWrite {
		next := &shortage{err: err, bytes: c.bytes.Load(), free: c.freeBytes()}
		if c.depth == whole {
			next.largest = c.shortage.nextLargest()
		}
		c.shortage = next
	}
	return err
}

func (c *scan) freeBytes() int64 {
	free, _ := c.store.freeBytes(filepath.Dir(c.objects.pack.path)) // It is only compared with an earlier answer.
	return free
}

// round makes the three passes.
func (c *scan) round(top *node) error {
	c.began = c.store.now()
	c.survey(top)
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	if c.shortage != nil && !c.shortage.lasts(c.bytes.Load(), c.freeBytes()) {
		c.shortage = nil
	}
	if c.shortage != nil && c.shortage.largest == 0 {
		return c.shortage.err
	}
	if c.depth != plain {
		c.shedBytes(top)
	}
	if c.freshFrom != "" {
		c.takeFromBase()
	}
	c.readFiles()
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	_, err := c.storeTrees(top, false)
	return err
}

// put stores an object, and fails the scan if it cannot.
func (c *scan) put(data []byte) (key, error) {
	if err := context.Cause(c.ctx); err != nil {
		return key{}, err
	}
	k, err := c.objects.put(data)
	if err != nil {
		c.fail(err)
	}
	return k, err
}

// putNothing gives ErrNoSpace unless the store has the object already.
func (c *scan) putNothing(data []byte) (key, error) {
	k, _ := hashOnly(data)
	if !c.objects.has(k) {
		return k, ErrNoSpace
	}
	return k, context.Cause(c.ctx)
}

// readFiles is the second pass: it reads the files in c.unread, in parallel.
func (c *scan) readFiles() {
	var taken atomic.Int64
	for range min(cap(c.spare)+1, len(c.unread)) {
		c.workers.Go(func() {
			d := &digester{maxSize: c.limits.fileSize(c.depth)}
			for c.ctx.Err() == nil {
				i := taken.Add(1) - 1
				if i >= int64(len(c.unread)) {
					return
				}
				c.read(c.unread[i], d)
			}
		})
	}
	c.workers.Wait()
}

// read stores a file or link. Its stamp was taken first, so that a write in
// between shows in the next scan.
func (c *scan) read(u unread, d *digester) {
	now, err := c.digest(u, d)
	if err != nil {
		u.node.skip(c.stateAfter(err))
		return
	}
	if c.depth == pristine && inGitDir(c.inRoot(u.path)) && now.form != gitIndex {
		now = state{} // It only has the name of an index.
	}
	u.node.state = now
	u.node.stamp = c.reliableOrZero(u.stamp)
	u.node.listing = nil
}

func (c *scan) digest(u unread, d *digester) (now state, err error) {
	if u.stamp.is(unix.S_IFLNK) {
		target, err := os.Readlink(u.path)
		if err != nil {
			return state{}, err
		}
		k, err := c.put([]byte(target))
		return state{kind: link, key: k}, err
	}
	f, _, err := safefile.Open(c.realPath(u.path), safefile.NoLinks|safefile.TypeChecked)
	if err != nil {
		return state{}, err
	}
	defer f.Close()
	d.put = c.put
	// A repository that lacks some of its objects would be of no use, so those are never left out.
	if c.shortage != nil && u.stamp.size > c.shortage.largest && !inGitDir(c.inRoot(u.path)) {
		d.put = c.putNothing
	}
	now, err = d.file(f, suggestedForm(c.inRoot(u.path)))
	now.perm = u.stamp.perm(c.depth.modes())
	return now, err
}

// reliableOrZero returns s, or zero if s is too recent for the next scan to rely on.
func (c *scan) reliableOrZero(s stamp) stamp {
	if s.reliableAt(c.began) {
		return s
	}
	return stamp{}
}

// stateAfter returns the state of a path that could not be read. It fails the scan only if
// the host is out of descriptors or memory.
func (c *scan) stateAfter(err error) state {
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE), errors.Is(err, unix.ENOMEM):
		c.fail(err)
	case c.depth == plain:
	case errors.Is(err, unix.ENOENT):
		return state{} // It was deleted meanwhile, so there is nothing to name.
	case errors.Is(err, unix.EFBIG), errors.Is(err, errCrowded):
		return leftOut(OverLimit)
	case errors.Is(err, ErrNoSpace):
		return leftOut(NoRoom)
	}
	return leftOut(c.reason(Unreadable, Denied))
}
