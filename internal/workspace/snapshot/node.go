package snapshot

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/workspace/gitignore"
)

// Two writes within one tick of a file system's clock leave the same times. So
// a stamp vouches for content only if its times were already this old when the
// content was read.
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
	return stamp{st.Mtim.Nano(), st.Ctim.Nano(), st.Size, st.Ino, uint32(st.Mode)}
}

func (s stamp) is(format uint32) bool { return s.mode&unix.S_IFMT == format }

func (s stamp) perm() uint16 { return uint16(s.mode & 0o777) }

// settled reports whether any write after now must change the stamp.
func (s stamp) settled(now time.Time) bool {
	tick := fineTick
	if s.changed%int64(time.Second) == 0 || s.modified%int64(time.Second) == 0 {
		tick = coarseTick
	}
	return max(s.modified, s.changed) < now.Add(-tick).UnixNano()
}

// A node is what the last scan knew of a path.
type node struct {
	entry
	// stamp vouches for a file's state or a directory's names. It is zero if
	// they have to be read again.
	stamp   stamp
	judged  bool // ignored and isDir are set
	ignored bool
	isDir   bool
	listing *listing // of a directory that was entered
}

type listing struct {
	children   []node // by name
	perm       uint16
	hasRules   bool            // there is a .git or a .gitignore
	above      gitignore.Rules // those of the parent, which rules were made from
	rules      gitignore.Rules
	stale      bool // the tree must be encoded again
	unreadable bool // the directory is to be skipped
}

// skip marks n as left out, and reports whether that is news.
func (n *node) skip(as state) bool {
	news := n.state != as
	n.state, n.stamp, n.listing = as, stamp{}, nil
	return news
}

// updateRules follows the rules of the parent and of the directory's own files, and
// reports whether the children must be judged again.
func (l *listing) updateRules(above gitignore.Rules, path string, relisted bool) (changed bool) {
	if !l.hasRules && !relisted && above.Equal(l.above) {
		return false
	}
	l.above = above
	rules := above.Enter(path)
	if rules.Equal(l.rules) {
		return false // The old value stays, which the directories below compare fastest.
	}
	l.rules = rules
	return true
}

// relist replaces the children by names, which are sorted, and keeps what is
// known of those that stay.
func (l *listing) relist(names []string) {
	old := l.children
	l.children, l.hasRules, l.stale = make([]node, 0, len(names)), false, true
	for _, name := range names {
		l.hasRules = l.hasRules || name == ".git" || name == ".gitignore"
		for len(old) > 0 && old[0].name < name {
			old = old[1:]
		}
		switch {
		case name == ".git":
		case len(old) > 0 && old[0].name == name:
			l.children = append(l.children, old[0])
		default:
			l.children = append(l.children, node{entry: entry{name: name}})
		}
	}
}

// seal stores the trees that changed, from the leaves up to the directory n. It
// reports whether n's entry in its parent changed.
func (n *node) seal(p *pack) (changed bool, err error) {
	l := n.listing
	if l.unreadable {
		return n.skip(unreadable), nil
	}
	for i := range l.children {
		if child := &l.children[i]; child.listing != nil {
			changed, err := child.seal(p)
			if err != nil {
				return false, err
			}
			l.stale = l.stale || changed
		}
	}
	was := n.state
	n.kind, n.perm = directory, l.perm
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
