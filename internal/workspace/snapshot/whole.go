package snapshot

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
)

// shedBytes leaves out the largest files of a whole root, until the rest is within the limit. It
// spares git directories, since a repository that lacks some of its objects is of no use.
func (c *scan) shedBytes(top *node) {
	excess := c.bytes.Load() - c.limits.wholeBytes
	if excess <= 0 {
		return
	}
	type file struct {
		*node
		parent *listing
	}
	var files []file
	var collect func(*listing)
	collect = func(l *listing) {
		for i := range l.children {
			if child := &l.children[i]; child.size > 0 {
				files = append(files, file{child, l})
			} else if child.listing != nil && child.name != gitName {
				collect(child.listing)
			}
		}
	}
	collect(top.listing)
	slices.SortStableFunc(files, func(a, b file) int { return cmp.Compare(b.size, a.size) })
	shed := map[*node]bool{}
	for _, f := range files {
		if excess <= 0 {
			break
		}
		excess -= f.size
		shed[f.node] = true
		as := leftOut(OverLimit)
		as.key = sha256.Sum256(fmt.Append(nil, f.size))
		f.parent.skipChild(f.node, as)
	}
	if excess > 0 {
		c.fail(fmt.Errorf("%w: its git directories have over %d bytes", ErrTooLarge, c.limits.wholeBytes))
	}
	c.unread = slices.DeleteFunc(c.unread, func(u unread) bool { return shed[u.node] })
}

// crowdedBelow returns the directory to leave out of a root with too many names: the one that
// holds most of them. Otherwise those that happen to be scanned last would go.
func crowdedBelow(n *node, path string) (crowded string, names int) {
	var most int
	names = len(n.listing.children)
	for i := range n.listing.children {
		child := &n.listing.children[i]
		if child.listing == nil || child.name == gitName {
			continue
		}
		inner, count := crowdedBelow(child, path+child.name+"/")
		names += count
		if count > most {
			crowded = inner
			most = count
		}
	}
	if most <= names/2 && n.name != "" { // The root has no name, and cannot be left out.
		crowded = path
	}
	return crowded, names
}
