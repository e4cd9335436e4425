package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// Delete cancels all of a session's work, waits for it to end, and erases the
// session with its children. Once it has begun it finishes, even if ctx ends or
// the host crashes.
func (h *Host) Delete(ctx context.Context, id string) error {
	if h.closed() {
		return op.ErrClosing
	}
	_, err := op.Ask(ctx, h.sessions, id, op.Delete{})
	return err
}

type deleteOp struct{}

func (deleteOp) perform(c *coordinator, r *request) {
	var cmd lifecycle.Command = lifecycle.Delete{}
	if c.state.Deleting {
		cmd = lifecycle.Wake{} // tries the erasure again, if that has failed
	}
	if err := c.command(cmd); err != nil {
		r.finish(nil, err)
		return
	}
	c.deleters = append(c.deleters, r)
}

func (c *coordinator) eraseChildren() {
	if c.running(func(r *runner) bool { return r.kind == erasing }) {
		return
	}
	h, id, info, unbilled := c.host, c.owner.Session, c.state.Info, c.state.Meter.Unbilled
	c.spawn(&runner{kind: erasing}, func(ctx context.Context) any {
		if len(unbilled) > 0 { // A deletion refunds nothing.
			if _, err := h.post(ctx, &info, unbilled); err != nil {
				return err
			}
		}
		if relay := info.Remote.Registered.Relay; relay != "" {
			if err := h.store.RemindToForget(relay, id); err != nil {
				return err
			}
		}
		for {
			children, err := h.List(ctx, ListQuery{Parent: &id})
			if err != nil {
				return err
			}
			if len(children) == 0 {
				h.forgetSnapshots(ctx, info)
				return nil
			}
			for _, child := range children {
				if err := h.Delete(ctx, child.ID); err != nil && !errors.Is(err, session.ErrNotFound) {
					return err
				}
			}
		}
	})
}

// erase ends a deletion once the children are gone. After a failure the session
// stays in the recovery index, and the next sweep tries again.
func (c *coordinator) erase(failure any) {
	if failure == nil {
		failure = c.host.store.Erase(c.owner)
	}
	var err error
	if failure != nil {
		err = fmt.Errorf("%w: the deletion will be finished later: %v", session.ErrUnavailable, failure)
	} else {
		deleted := session.Event{
			Session: c.owner.Session, Directory: c.state.Info.Directory, Seq: c.state.Next, Time: c.host.now(), Data: session.Deleted{},
		}
		if parent := c.state.Info.Parent; parent != "" {
			c.host.wake(parent)
		}
		c.recent = nil
		c.owner.Epoch++ // above the tombstone's, should an import revive the session
		c.state, c.erased, c.backlog, c.doubt, c.join = &lifecycle.State{}, true, nil, nil, nil
		c.publish([]session.Event{deleted})
	}
	c.answerDeleters(err)
}

var errDeletionStuck = fmt.Errorf("%w: the session's work was told to stop and has not ended; the deletion finishes by itself when it does",
	session.ErrUnavailable)

func (c *coordinator) answerDeleters(err error) {
	for _, r := range c.deleters {
		r.finish(nil, err)
	}
	c.deleters = nil
}
