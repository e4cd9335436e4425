package actors

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// Interrupt says how far an interrupt goes. With the zero value, pending input
// is parked and background work goes on.
type Interrupt = session.Interrupt

// Interrupt cancels a session's work, and reports whether it had any. It returns
// once the cancel is on disk and signalled; [Host.Wait] tells when the work has
// stopped. If the cancel cannot be written, the work is stopped all the same.
func (h *Host) Interrupt(ctx context.Context, id string, how Interrupt) (bool, error) {
	done, err := op.Ask(ctx, h.sessions, id, op.Interrupt(how))
	if err == nil && how.All {
		err = h.family.StopDescendants(ctx, id)
	}
	return done.Any, err
}

type interruptOp op.Interrupt

func (o interruptOp) perform(c *coordinator, r *request) {
	if own := c.runningCommand(r.caller.CommandIn(r.session)); own != nil {
		own.prompt.spared = true
		defer func() { own.prompt.spared = false }()
	}
	held := c.host.gate.TurnAway(c.owner.Session)
	// What the backlog would start must not start, so the stop comes before the flush.
	if len(c.backlog) > 0 {
		c.stop(o.All)
	}
	err := c.flush()
	cmd := lifecycle.Interrupt{
		Resume: o.Resume, Drop: o.Drop, All: o.All,
		Unjournaled: c.join != nil || c.running(func(r *runner) bool {
			return r.kind == preparing && !r.prompt.spared || r.kind == titling && c.state.Phase().Busy()
		}),
	}
	interrupts := cmd.Interrupts(c.state)
	if err == nil {
		err = c.commit(cmd, false)
	}
	if errors.Is(err, session.ErrUnavailable) {
		c.stop(o.All)
		if cmd.Unjournaled = true; !slices.Contains(c.backlog, lifecycle.Command(cmd)) {
			c.backlog = append(c.backlog, cmd)
		}
	}
	r.finish(op.Interrupted{Any: interrupts || held, State: c.state}, err)
}

// Resume lifts the state unknown and goes on with the turn, and wakes parked
// input. It also goes on with a turn that a config file has stopped.
// A quarantined session needs release, and does not go on with its turn.
// Resume reports whether there was anything to do.
func (h *Host) Resume(ctx context.Context, id string, release bool) (bool, error) {
	if err := h.Ready(); err != nil {
		return false, err
	}
	done, err := op.Ask(ctx, h.sessions, id, op.Command{Command: lifecycle.Resume{Release: release}})
	return done.Changed, err
}

// commandOp is a command that needs nothing from the coordinator. Its result is
// whether it changed anything.
type commandOp struct{ lifecycle.Command }

func (o commandOp) perform(c *coordinator, r *request) {
	before := c.state.Next
	err := c.command(o.Command)
	r.finish(op.Done{Changed: c.state.Next != before}, err)
}

func (h *Host) command(ctx context.Context, id string, cmd lifecycle.Command) error {
	if h.closed() {
		return op.ErrClosing
	}
	return op.Do(ctx, h.sessions, id, cmd)
}
