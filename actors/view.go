package actors

import (
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

type viewOp struct{}

func (viewOp) perform(c *coordinator, r *request) {
	// Other nodes may already show an append that is in doubt here.
	if c.host.node != nil {
		if err := c.resolveDoubt(); err != nil {
			r.finish(nil, err)
			return
		}
	}
	if c.state.Seeding {
		r.finish(nil, c.notFound())
		return
	}
	v := op.View{State: c.state, Stuck: c.stuck(), NoWorkspace: c.homeless}
	if node := c.host.node; node != nil && !c.homeless {
		v.Node = node.Address()
	}
	v.Draft = c.draft.Text()
	r.finish(v, nil)
}

// expireOp is a [deleteOp] that cancels nothing, and takes no child along.
type expireOp struct{ Before session.Millis }

func (o expireOp) perform(c *coordinator, r *request) {
	children, err := c.host.store.Listed(store.ChildrenOf(c.owner.Session))
	if err != nil {
		r.finish(nil, err)
		return
	}
	if len(children) > 0 || !c.idle() || !c.state.Expired(o.Before) {
		r.finish(nil, session.ErrBusy)
		return
	}
	deleteOp{}.perform(c, r)
}
