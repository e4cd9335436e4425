package actors

import (
	"cmp"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// stoppable are the kinds of runner that every stop reaches.
var stoppable = []runnerKind{streaming, calling, preparing, routing, titling, polling}

// join gathers the reports of runners that are being stopped. Nothing that they
// say is journaled until the last of them has finished.
type join struct {
	lifecycle.Joined
	all bool
	// Children are stopped last, once no poll can start one any more.
	wanted, reached reach
}

// reach says which of a session's children a stop goes on to.
type reach int

const (
	noChildren reach = iota
	foregroundChildren
	allChildren
)

// stop ends the session's work, and its background work if all is set.
func (c *coordinator) stop(all bool) {
	c.signal(all)
	c.join.wanted = max(c.join.wanted, foregroundChildren)
	if all {
		c.join.wanted = allChildren
	}
}

// signal is stop for the session's own runners. Its children go on.
func (c *coordinator) signal(all bool) {
	if c.join == nil {
		c.join = &join{Joined: lifecycle.Joined{Epoch: c.owner.Epoch}}
	}
	c.join.all = c.join.all || all
	for r := range c.runners {
		if r.prompt != nil && r.prompt.spared {
			continue
		}
		if slices.Contains(stoppable, r.kind) || r.kind == watching && all {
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
	case lifecycle.StreamEnded:
		j.Usage = j.Usage.Plus(report.Usage)
	case lifecycle.StreamFailed:
		j.Usage = j.Usage.Plus(report.Usage)
	case lifecycle.Summarised:
		j.Usage = j.Usage.Plus(report.Usage)
	case cut:
		j.Cut = append(j.Cut, lifecycle.CallFinished(report))
		j.Snapshot = cmp.Or(report.Snapshot, j.Snapshot)
	}
}

// finishJoin reports the join once every runner that was asked has finished.
func (c *coordinator) finishJoin() {
	// The flush comes between two looks, since it can end one join and begin another.
	if !c.quiesced() || c.retrying || c.flush() != nil || !c.quiesced() {
		return
	}
	joined := c.join.Joined
	if c.draft != nil {
		joined.Stream = &lifecycle.Streaming{Ticket: c.draft.Ticket, Parts: c.draft.Parts()}
	}
	if err := c.commit(joined, false); err != nil && !errors.Is(err, session.ErrUnavailable) {
		c.join = nil
	}
}

// quiesced reports whether there is a join, with nothing left to wait for.
func (c *coordinator) quiesced() bool {
	return c.join != nil && !c.running(func(r *runner) bool { return r.asked }) && c.joinChildren()
}

// draining reports whether the coordinator may start no new work.
func (c *coordinator) draining() bool { return c.passive() || c.host.leaving() }

// passive reports whether the session's work is left to a later owner.
func (c *coordinator) passive() bool { return c.host.passive || c.homeless }
