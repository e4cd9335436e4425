package read

import (
	"context"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// Total returns the usage of a session together with that of its descendants, at any depth.
// It reads the lists, and wakes no session.
func (r *Reader) Total(ctx context.Context, info session.Info) (session.Usage, error) {
	var children []session.Info
	err := r.store.List(persistence.ListQuery{Scope: store.ChildrenOf(info.ID)}, func(child session.Info) bool {
		if child.Depth > info.Depth { // This bounds the recursion.
			children = append(children, child)
		}
		return true
	})
	if err != nil {
		return session.Usage{}, err
	}
	total := info.Usage
	for _, child := range children {
		usage, err := r.Total(ctx, child)
		if err != nil {
			return session.Usage{}, err
		}
		total = total.Plus(usage)
	}
	return total, ctx.Err()
}
