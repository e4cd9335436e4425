package read

import (
	"context"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// Total returns the usage of a session together with that of its descendants, at any depth,
// deleted ones too. It reads the lists, and wakes no session.
func (r *Reader) Total(ctx context.Context, info session.Info) (session.Usage, error) {
	// Most sessions have no children, and for those a cluster's node need not ask the others.
	children, err := r.children(info, true)
	if err == nil && len(children) > 0 {
		children, err = r.children(info, false)
	}
	total := info.Usage.Plus(info.ErasedUsage)
	for err == nil && len(children) > 0 {
		child := children[0]
		total = total.Plus(child.Usage)
		var deeper []session.Info
		deeper, err = r.children(child, true) // The node has just caught up.
		children = append(children[1:], deeper...)
	}
	if err != nil {
		return session.Usage{}, err
	}
	return total, ctx.Err()
}

func (r *Reader) children(parent session.Info, local bool) (children []session.Info, err error) {
	err = r.store.List(persistence.ListQuery{Scope: store.ChildrenOf(parent.ID), Local: local}, func(child session.Info) bool {
		if child.Depth > parent.Depth { // This rules a cycle out.
			children = append(children, child)
		}
		return true
	})
	return children, err
}
