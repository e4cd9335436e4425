package snapshot

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/workspace/gitignore"
)

// Two writes within one tick of a file system's clock leave the same times. So an
// unchanged stamp proves that the content is unchanged only if its times were already
// this old when the content was read.
const (
	fineTick   = 100 * time.Millisecond
	coarseTick = 3 * time.Second // where times come in whole seconds
)

// A stamp is the part of a file's status that a write changes.
type stamp struct {
	modified, changed int64
	size              int64
	inode             uint64
	mode              uint32
}

func stampOf(st *unix.Stat_t) stamp {
	//nolint:unconvert // The mode is narrower on macOS.
	return stamp{modified: st.Mtim.Nano(), changed: st.Ctim.Nano(), size: st.Size, inode: st.Ino, mode: uint32(st.Mode)}
}

func (s stamp) is(format uint32) bool { return s.mode&unix.S_IFMT == format }

func (s stamp) perm(modes uint16) uint16 { return uint16(s.mode) & modes }

// reliableAt reports whether any write after now is certain to change the stamp.
func (s stamp) reliableAt(now time.Time) bool {
	tick := fineTick
	if s.changed%int64(time.Second) == 0 || s.modified%int64(time.Second) == 0 {
		tick = coarseTick
	}
	return max(s.modified, s.changed) < now.Add(-tick).UnixNano()
}

// A node is what the last scan knew of a path.
type node struct {
	entry
	// stamp is the one that the path had when its content or names were read. It is
	// zero if they must be read again.
	stamp      stamp
	size       int64 // of a file or link that is kept
	classified bool  // ignored and isDir are set
	ignored    bool
	isDir      bool
	listing    *listing // of a directory that was entered
}

type listing struct {
	children []node // by name
	perm     uint16
	hasRules bool            // there is a .git or a .gitignore
	above    gitignore.Rules // the parent's rules, from which rules was derived
	rules    gitignore.Rules
	stale    bool // the tree must be encoded again
	failed   bool // the directory is to be left out, in the state failure
	failure  state
}

// skip records n as left out, with the given state, and reports whether its state changed.
func (n *node) skip(as state) (changed bool) {
	changed = n.state != as
	n.state = as
	n.stamp = stamp{}
	n.size = 0
	n.listing = nil
	return changed
}

// skipChild records one of l's children as left out.
func (l *listing) skipChild(child *node, as state) {
	changed := child.skip(as)
	l.stale = l.stale || changed
}

// updateRules derives l's ignore rules from the parent's and the directory's own files.
// It reports whether they changed, in which case the children must be checked again.
func (l *listing) updateRules(above gitignore.Rules, path string, relisted bool) (changed bool) {
	if !l.hasRules && !relisted && above.Equal(l.above) {
		return false
	}
	l.above = above
	rules := above.Enter(path)
	if rules.Equal(l.rules) {
		return false // Keep the old value: subdirectories share its slice, which makes Equal fast.
	}
	l.rules = rules
	return true
}

// relist replaces the children by names, which are sorted, and keeps what is
// known of those that stay.
func (l *listing) relist(names []string, withGit bool) {
	old := l.children
	l.children = make([]node, 0, len(names))
	l.hasRules = false
	l.stale = true
	for _, name := range names {
		l.hasRules = l.hasRules || name == gitName || name == ".gitignore"
		for len(old) > 0 && old[0].name < name {
			old = old[1:]
		}
		switch {
		case name == gitName && !withGit:
			// Only a whole snapshot has it.
		case len(old) > 0 && old[0].name == name:
			l.children = append(l.children, old[0])
		default:
			l.children = append(l.children, node{entry: entry{name: name}})
		}
	}
}

// storeTrees stores the trees that changed, from the leaves up to the directory n. It
// reports whether n's entry in its parent changed.
func (c *scan) storeTrees(n *node, inGit bool) (changed bool, err error) {
	l := n.listing
	if l.failed {
		return n.skip(l.failure), nil
	}
	for i := range l.children {
		if child := &l.children[i]; child.listing != nil {
			changed, err := c.storeTrees(child, inGit || child.name == gitName)
			if err != nil {
				return false, err
			}
			l.stale = l.stale || changed
			c.gitChanged = c.gitChanged || (changed && child.name == gitName)
		}
	}
	was := n.state
	n.state = state{kind: directory, perm: l.perm, key: was.key}
	if l.stale {
		tree := l.encode(c.depth)
		if c.depth == pristine && inGit && len(tree) == 0 {
			return n.skip(state{}), nil
		}
		n.key, err = c.put(tree)
		l.stale = false
	}
	return n.state != was, err
}

// encode returns l's tree. That of a base has nothing that depends on the disk or the umask.
func (l *listing) encode(d depth) (tree []byte) {
	for i := range l.children {
		e := l.children[i].entry
		if e.kind == absent || (d == pristine && e.kind == skipped) {
			continue
		}
		switch {
		case d != pristine || e.kind == link:
		case e.kind == directory || e.perm&0o100 != 0:
			e.perm = 0o755
		default:
			e.perm = 0o644
		}
		tree = e.appendTo(tree)
	}
	return tree
}
