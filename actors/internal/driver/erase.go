package driver

import (
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

func (d *Driver) childrenErased(err error) {
	if err != nil {
		d.erased(err)
		return
	}
	d.ready.Write = EraseJournal{}
}

// erased ends a deletion. After a failure the session stays in the recovery index, and
// the next sweep tries again.
func (d *Driver) erased(err error) {
	if err != nil {
		// The cause is not wrapped, so that a child's "not found" is not taken for this session's.
		err = fmt.Errorf("%w: the deletion will be finished later: %s", session.ErrUnavailable, err.Error())
		d.ready.Erased = &Reply{Err: err, State: d.state}
		return
	}
	before := d.state
	d.state = &lifecycle.State{}
	d.backlog = nil
	d.doubt = nil
	d.join = nil
	deleted := session.Event{
		Session:   before.Info.ID,
		Directory: before.Info.Directory,
		Seq:       before.Next,
		Time:      d.env.Now,
		Data:      session.Deleted{},
	}
	d.ready.Committed = &Commit{Events: []session.Event{deleted}, Before: before, After: d.state}
	d.ready.Erased = &Reply{State: d.state}
}
