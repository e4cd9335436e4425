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

func (s stamp) perm() uint16 { return uint16(s.mode & 0o777) }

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
	classified bool // ignored and isDir are set
	ignored    bool
	isDir      bool
	listing    *listing // of a directory that was entered
}

type listing struct {
	children   []node // by name
	perm       uint16
	hasRules   bool            // there is a .git or a .gitignore
	above      gitignore.Rules // the parent's rules, from which rules was derived
	rules      gitignore.Rules
	stale      bool // the tree must be encoded again
	unreadable bool // the directory is to be skipped
}

// skip records n as left out, with the given state, and reports whether its state changed.
func (n *node) skip(as state) (changed bool) {
	changed = n.state != as
	n.state = as
	n.stamp = stamp{}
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
func (l *listing) relist(names []string) {
	old := l.children
	l.children = make([]node, 0, len(names))
	l.hasRules = false
	l.stale = true
	for _, name := range names {
		l.hasRules = l.hasRules || name == ".git" || name == ".gitignore"
		for len(old) > 0 && old[0].name < name {
			old = old[1:]
		}
		switch {
		case name == ".git":
			// It is never part of a snapshot.
		case len(old) > 0 && old[0].name == name:
			l.children = append(l.children, old[0])
		default:
			l.children = append(l.children, node{entry: entry{name: name}})
		}
	}
}

// storeTrees stores the trees that changed, from the leaves up to the directory n. It
// reports whether n's entry in its parent changed.
func (n *node) storeTrees(p *pack) (changed bool, err error) {
	l := n.listing
	if l.unreadable {
		return n.skip(unreadable), nil
	}
	for i := range l.children {
		if child := &l.children[i]; child.listing != nil {
			changed, err := child.storeTrees(p)
			if err != nil {
				return false, err
			}
			l.stale = l.stale || changed
		}
	}
	was := n.state
	n.kind = directory
	n.perm = l.perm
	if l.stale {
		var tree []byte
		for i := range l.children {
			tree = l.children[i].appendTo(tree)
		}
		n.key, err = p.put(tree)
		l.stale = false
	}
	return n.state != was, err
}
