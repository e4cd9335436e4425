package snapshot

import (
	"context"
	"fmt"
	"slices"
)

// TakeFresh is Take for a managed root in which nothing has run since base was checked out
// there. It reads only the files that base lacks, such as those of the git directory.
func (s *Store) TakeFresh(ctx context.Context, root, base string) (id string, err error) {
	err = s.useAlone(ctx, root, func(w *workspace, r *reader) (err error) {
		id, err = s.scan(w, r, base)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("snapshot %s: %w", root, err)
	}
	return id, nil
}

// takeFromBase gives the unread files that the base has their state there.
func (c *scan) takeFromBase() {
	c.unread = slices.DeleteFunc(c.unread, func(u unread) bool {
		known, err := c.objects.lookup(c.freshFrom, c.inRoot(u.path)[1:])
		if err != nil || known.kind != regular {
			return false // It is read like any other.
		}
		known.perm = u.stamp.perm(wholeModes)
		u.node.state = known
		u.node.stamp = c.reliableOrZero(u.stamp)
		return true
	})
}
