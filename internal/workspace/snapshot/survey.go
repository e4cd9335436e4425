package snapshot

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

// survey is the first pass. If a managed root has too many names, it starts over without the most crowded directory.
func (c *scan) survey(top *node) {
	c.crowded = map[string]bool{}
	for range maxRounds {
		c.files.Store(0)
		c.bytes.Store(0)
		c.overflowed.Store(false)
		c.unread = nil
		if err := c.enter(top, c.spelled, gitignore.Rules{}); err != nil {
			c.fail(err)
		}
		c.workers.Wait()
		if !c.overflowed.Load() {
			return
		}
		crowded, _ := crowdedBelow(top, c.spelled)
		c.crowded[crowded] = true
	}
}

// enter inspects the directory n and then its subdirectories, on spare goroutines if there
// are any. It returns only n's own error: a subdirectory that fails is skipped.
func (c *scan) enter(n *node, path string, rules gitignore.Rules) error {
	if c.crowded[path+"/"] {
		return errCrowded
	}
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
				child.listing = &listing{failed: true, failure: c.stateAfter(err)}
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
	inGit := inGitDir(c.inRoot(path))
	relisted, err := c.list(n, fd, inGit)
	if err != nil {
		return nil, err
	}
	l := n.listing
	rulesChanged := !inGit && l.updateRules(rules, path, relisted) // Nothing is ignored in a git directory.

	var st unix.Stat_t
	var size int64
	var stale []unread
	for i := range l.children {
		child := &l.children[i]
		child.classified = child.classified && !rulesChanged
		if err := unix.Fstatat(fd, child.name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			l.skipChild(child, c.stateAfter(err))
			continue
		}
		now := stampOf(&st)
		if isDir := now.is(unix.S_IFDIR); !child.classified || child.isDir != isDir {
			child.classified = true
			child.isDir = isDir
			child.ignored = child.name != gitName && l.rules.Ignores(path+child.name, isDir)
		}
		switch {
		case c.hides(path, child.name):
			l.skipChild(child, unreadable)
		case child.isDir && !child.ignored:
			child.size = 0
			inner = append(inner, child)
		case child.ignored:
			l.skipChild(child, c.skippedState(Ignored, fd, child.name, &st))
		case inGit && c.omits(c.inRoot(path)+child.name):
			l.skipChild(child, state{})
		case !now.is(unix.S_IFREG) && !now.is(unix.S_IFLNK):
			l.skipChild(child, leftOut(c.reason(Unreadable, Special)))
		case now.size > c.limits.fileSize(c.depth):
			l.skipChild(child, c.skippedState(c.reason(TooLarge, OverLimit), fd, child.name, &st))
		default:
			child.size = now.size
			size += now.size
			if now != child.stamp {
				stale = append(stale, unread{path: path + child.name, node: child, stamp: now})
				l.stale = true
			}
		}
	}
	totalBytes := c.bytes.Add(size)
	if c.depth == plain && totalBytes > c.limits.bytes {
		c.fail(fmt.Errorf("%w: it has over %d bytes that are not ignored", ErrTooLarge, c.limits.bytes))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unread = append(c.unread, stale...)
	return inner, nil
}

// omits reports whether a file in a git directory is left out without a word.
func (c *scan) omits(path string) bool {
	if c.depth == pristine {
		return suggestedForm(path) != gitIndex
	}
	return isLock(path) || isAlternates(path)
}

// reason returns the first for a plain root, and the second for a managed one.
func (c *scan) reason(ifPlain, ifManaged Reason) Reason {
	if c.depth == plain {
		return ifPlain
	}
	return ifManaged
}

// list reads the names in the open directory n, unless its stamp shows that they are unchanged.
func (c *scan) list(n *node, fd int, inGit bool) (relisted bool, err error) {
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return false, err
	}
	if c.isDataFolder(&st) {
		return false, errors.New("it is the host's data folder")
	}
	limit := c.limits.files
	if c.depth != plain {
		limit = c.limits.wholeFiles
	}
	if inGit {
		limit *= 2 // The names elsewhere must not crowd out a repository.
	}
	now := stampOf(&st)
	if n.listing == nil || n.listing.failed {
		n.listing = new(listing)
		n.stamp = stamp{}
	}
	relisted = now != n.stamp
	if relisted {
		names, err := readNames(fd, limit+1) // One may be .git.
		if err != nil {
			return false, err
		}
		slices.Sort(names)
		n.listing.relist(slices.Compact(names), c.depth != plain)
		n.listing.perm = now.perm(c.depth.modes())
		n.stamp = c.reliableOrZero(now)
	}
	count := int64(len(n.listing.children))
	totalFiles := c.files.Add(count)
	if totalFiles <= limit {
		return relisted, nil
	}
	if c.depth == plain || n.name == "" {
		c.fail(fmt.Errorf("%w: it has over %d files that are not ignored", ErrTooLarge, limit))
	}
	c.files.Add(-count)
	if count <= limit/2 {
		c.overflowed.Store(true)
	}
	return false, errCrowded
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
