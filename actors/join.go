package actors

import (
	"errors"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// join gathers the reports of runners that are being stopped. Nothing that they
// say is journaled until the last of them has finished.
type join struct {
	lifecycle.Joined
	all bool
}

// stop signals the session's work, and its background jobs if all is set.
func (c *coordinator) stop(all bool) {
	if c.join == nil {
		c.join = &join{Joined: lifecycle.Joined{Epoch: c.owner.Epoch}}
	}
	c.join.all = c.join.all || all
	for r := range c.runners {
		if r.kind == streaming || r.kind == calling || r.kind == preparing || r.kind == watching && all {
			r.asked = true
			r.cancel()
		}
	}
}

func (j *join) collect(f finished) {
	j.Processes += f.ended.Processes
	j.Killed += f.ended.Killed
	switch report := f.report.(type) {
	case lifecycle.CallFinished:
		j.Finished = append(j.Finished, report)
	case cut:
		j.Cut = append(j.Cut, lifecycle.CallFinished(report))
	}
}

// finishJoin reports the join once every runner that was asked has finished.
func (c *coordinator) finishJoin() {
	if c.join == nil || c.retrying || c.running(func(r *runner) bool { return r.asked }) {
		return
	}
	if c.flush() != nil || c.join == nil {
		return
	}
	joined := c.join.Joined
	if c.draft != nil {
		joined.Stream = &lifecycle.Streaming{Ticket: c.draft.ticket, Parts: c.draft.parts()}
	}
	if err := c.commit(joined, false); err != nil && !errors.Is(err, session.ErrUnavailable) {
		c.join = nil
	}
}

// draining reports whether the coordinator may start no new work.
func (c *coordinator) draining() bool { return c.host.passive || c.host.closed() }

// drain stops the session's work for the host's exit. A call with effects may
// run to its end first, until the deadline.
func (c *coordinator) drain() {
	if !c.draining() || c.drained || !c.recovered || c.state.Next == 0 {
		return
	}
	spare := func(r *runner) bool {
		return !r.asked && (r.kind == calling && r.tree != nil || !c.host.closed())
	}
	if c.host.overdue.Load() || !c.running(spare) {
		c.stop(true)
	}
}
