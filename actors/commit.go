package actors

import (
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	appendRetryDelay = 250 * time.Millisecond
	// A snapshot is taken after this many events, or fewer on leaving memory.
	snapshotEvery     = 512
	snapshotOnLeaving = 32
)

// doubt is a decision whose append returned an error.
type doubt struct {
	lifecycle.Decision
	cmd lifecycle.Command
	// queued says that cmd is the head of the backlog.
	queued bool
}

// command commits a client's command. It may not overtake the backlog.
func (c *coordinator) command(cmd lifecycle.Command) error {
	if err := c.flush(); err != nil {
		return err
	}
	return c.commit(cmd, false)
}

// report commits a command that has no client to try it again.
func (c *coordinator) report(cmd lifecycle.Command) {
	c.backlog = append(c.backlog, cmd)
	_ = c.flush() // a failure leaves cmd in the backlog
}

// flush resolves any doubt, and then commits the backlog in order. After an
// error it has set a timer to try again.
func (c *coordinator) flush() error {
	if err := c.resolveDoubt(); err != nil {
		return err
	}
	for len(c.backlog) > 0 {
		err := c.commit(c.backlog[0], true)
		if errors.Is(err, session.ErrUnavailable) {
			return err
		}
		if err != nil {
			c.log().Debug("a report was refused", zap.Error(err))
		}
		c.backlog = c.backlog[1:]
	}
	c.backlog = nil
	return nil
}

// commit is the one way through: decide, append, and only then act.
func (c *coordinator) commit(cmd lifecycle.Command, queued bool) error {
	d, err := c.decide(cmd)
	if err != nil {
		return err
	}
	if len(d.Events) > 0 {
		err = c.append(d)
	}
	switch {
	case errors.Is(err, store.ErrUnfit), errors.Is(err, persistence.ErrFenced),
		errors.Is(err, persistence.ErrSequence), errors.Is(err, persistence.ErrErased):
		panic(err) // The state in memory is not the journal's, or can never be.
	case err != nil:
		c.doubt = &doubt{d, cmd, queued}
		return c.retryLater(err)
	}
	c.adopt(d, cmd)
	return nil
}

func (c *coordinator) decide(cmd lifecycle.Command) (lifecycle.Decision, error) {
	h := c.host
	return lifecycle.Decide(c.state, lifecycle.Env{
		Policy: &h.policy, Now: h.now(), Epoch: c.owner.Epoch, Node: h.address(), Draining: c.draining(), Daily: h.budgets.HasDayBudget(),
		Route: c.route(&c.state.Info), Reroute: c.route,
	}, cmd)
}

// append journals a decision.
func (c *coordinator) append(d lifecycle.Decision) error {
	m := &c.host.monitor
	if m.Announce != nil {
		if err := m.Announce(m.journal, &d.After.Info, d.Events); err != nil {
			return err
		}
	}
	start := time.Now()
	err := c.host.store.Append(c.owner, d.Events, d.After)
	for _, o := range m.Observers {
		o.Appended(d.Events, time.Since(start), err)
	}
	return err
}

// resolveDoubt reads back whether the last append landed after all.
func (c *coordinator) resolveDoubt() error {
	if c.doubt == nil {
		return nil
	}
	head, err := c.host.store.Settle(c.owner.Session)
	if err != nil {
		return c.retryLater(err)
	}
	d := c.doubt
	c.doubt = nil
	if head.Epoch == c.owner.Epoch && head.Next == d.After.Next {
		if d.queued {
			c.backlog = c.backlog[1:]
		}
		c.adopt(d.Decision, d.cmd)
	}
	return nil
}

func (c *coordinator) retryLater(cause error) error {
	if !c.retrying && !c.host.overdue.Load() {
		c.retrying = true
		if !c.failing {
			c.log().Warn("cannot append; trying again", zap.Error(cause))
		}
		c.failing = true
		root, self := c.host.system.Root, c.actor.Self()
		c.host.clock.AfterFunc(appendRetryDelay, func() { root.Send(self, nudge{}) })
	}
	return fmt.Errorf("%w: %w", session.ErrUnavailable, cause)
}

// adopt makes a synced decision real.
func (c *coordinator) adopt(d lifecycle.Decision, cmd lifecycle.Command) {
	report, joined := cmd.(lifecycle.Joined)
	c.drained = joined && c.join.all && c.draining()
	if joined {
		// More jobs may have gone while the append was in doubt.
		for _, job := range c.join.Gone[len(report.Gone):] {
			c.backlog = append(c.backlog, job)
		}
		c.join = nil
	}
	c.observe(d)
	wasBusy := c.state.Phase().Busy()
	c.state, c.failing = d.After, false
	c.recent = c.recent.add(d.Events)
	c.unsaved += uint64(len(d.Events))
	c.publish(d.Events)
	for _, effect := range d.Effects {
		c.start(effect)
	}
	if parent := c.state.Info.Parent; parent != "" && wasBusy && !c.state.Phase().Busy() {
		c.host.wake(parent)
	}
	c.saveSnapshot(snapshotEvery)
}

func (c *coordinator) publish(events []session.Event) {
	if len(events) == 0 {
		return
	}
	c.host.publisher.Committed(events, c.state.Phase().Busy(), c.draft)
	if c.draft != nil && !c.state.Streaming(c.draft.Ticket) {
		c.draft = nil
	}
}

func (c *coordinator) saveSnapshot(after uint64) {
	if c.unsaved < after || c.state.Next == 0 || c.host.passive {
		return
	}
	c.unsaved = 0
	if err := c.host.store.Snapshot(c.owner, c.state); err != nil {
		c.log().Warn("cannot save a snapshot", zap.Error(err))
	}
}
