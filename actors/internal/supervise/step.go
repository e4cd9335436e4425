package supervise

import (
	"cmp"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// retryDelay is the pause after a failed write.
	retryDelay = 250 * time.Millisecond
	// The state cache is saved after this many events, or after fewer on leaving memory.
	eventsPerCache          = 512
	eventsPerCacheOnLeaving = 32
)

// step gives the driver an input, and carries out what it asks for until it is done. It
// returns the reply, if the input is a request.
func (c *coordinator) step(in driver.Input) (reply driver.Reply) {
	for in != nil {
		ready := c.driver.Step(c.env(), in)
		if ready.Committed != nil {
			c.publish(*ready.Committed)
		}
		for _, r := range ready.Start {
			c.start(r)
		}
		for _, id := range ready.Leave {
			c.runner(id).leave()
		}
		for _, id := range ready.Stop {
			c.runner(id).cancel()
		}
		if len(ready.Release) > 0 {
			c.host.Agent.Release(agent.Scope{Owner: c.owner, State: c.state()}, ready.Release...)
		}
		c.host.noteKilled(c.describeRuns(ready.Killed))
		c.setTimers(ready)
		if ready.Reply != nil {
			reply = *ready.Reply
		}
		if ready.Reverted != nil {
			answerAll(&c.awaitingRevert, ready.Reverted.Err)
		}
		if ready.Erased != nil {
			answerAll(&c.awaitingErasure, ready.Erased.Err)
		}
		c.saveStateCache(eventsPerCache)
		in = c.write(ready.Write)
	}
	return reply
}

func (c *coordinator) submit(cmd lifecycle.Command) driver.Reply {
	return c.step(driver.Submit{Command: cmd})
}

// flush makes the journal and the state agree, so that either can be read.
func (c *coordinator) flush() error { return c.step(driver.Flush{}).Err }

func (c *coordinator) env() driver.Env {
	leaving := c.host.Leaving()
	return driver.Env{
		Env: lifecycle.Env{
			Policy:   &c.host.Policy,
			Now:      c.host.now(),
			Epoch:    c.owner.Epoch,
			Node:     c.host.Node.Membership.Address(),
			Draining: leaving || c.passive(),
			Seat:     c.seat(),
			Reroute:  c.route,
			Standing: c.host.standing,
		},
		Leaving:  leaving,
		HandOver: c.passive() || (leaving && c.host.handingOver.Load()),
		Overdue:  c.host.overdue.Load(),
		Titles:   c.host.Config.Titles,
	}
}

func (s *Supervisor) standing(state *lifecycle.State) lifecycle.Standing {
	return s.Budgets.Meter.Standing(state)
}

func (c *coordinator) route(info *session.Info) lifecycle.Route {
	return c.host.Agent.Route(info, c.routing, c.shared)
}

// passive reports whether the session's work is left to a later owner.
func (c *coordinator) passive() bool { return c.host.Passive || c.noWorkspace }

// write carries out a write, and returns its result. For no write it returns nil.
func (c *coordinator) write(w driver.Write) driver.Input {
	switch w := w.(type) {
	case driver.Append:
		return driver.Appended{Err: c.append(w)}
	case driver.ReadHead:
		head, err := c.host.Store.Settle(c.owner.Session)
		return driver.Head{Epoch: head.Epoch, Next: head.Next, Err: err}
	case driver.EraseJournal:
		err := c.host.Store.Erase(c.owner)
		if err == nil {
			c.erased = true
			c.owner.Epoch++ // An import may bring the session back, above the tombstone's epoch.
		}
		return driver.JournalErased{Err: err}
	}
	return nil
}

func (c *coordinator) append(w driver.Append) error {
	if announce := c.host.Announce; announce != nil {
		if err := announce(&w.After.Info, w.Events); err != nil {
			return err
		}
	}
	start := time.Now()
	err := c.host.Store.Append(c.owner, w.Events, w.After)
	for _, o := range c.host.Observers {
		o.Appended(w.Events, time.Since(start), err)
	}
	if persistence.IsConflict(err) || errors.Is(err, store.ErrUnfit) {
		panic(err) // The state in memory is not the journal's, or can never be.
	}
	return err
}

// publish shows synced events to all who wait for them.
func (c *coordinator) publish(commit driver.Commit) {
	c.journalFailing = false
	user := cmp.Or(commit.After.Info.User, commit.Before.Info.User) // An erased session has no state after.
	for i := range commit.Events {
		commit.Events[i].User = user
	}
	c.observe(commit)
	c.host.Budgets.Meter.Note(commit.After.Info.User, c.owner.Session, commit.After.RecentTallies())
	c.uncached += uint64(len(commit.Events))
	c.recent = c.recent.add(commit.Events)
	busy := commit.After.Phase().Busy()
	c.endOutput(commit.Events)
	c.host.Publisher.Committed(commit.Events, busy, c.draft)
	if c.draft != nil && !commit.After.Streaming(c.draft.Ticket) {
		c.draft = nil
	}

	erased := commit.After.Next == 0
	if erased {
		c.recent = nil
	}
	turnEnded := commit.Before.Phase().Busy() && !busy
	if parent := commit.Before.Info.Parent; parent != "" && (turnEnded || erased) {
		c.host.Sessions.Wake(parent, op.Wake{})
	}
}

// publishDraft journals the parts that have begun or ended, and then publishes the new text.
func (c *coordinator) publishDraft(draft *feed.Draft) {
	if draft != c.draft {
		return
	}
	c.step(driver.Progress{Ticket: draft.Ticket, Parts: draft.Parts()})
	// That step may have committed a backlog, with the stream's end in it.
	if draft == c.draft {
		c.host.Publisher.Deltas(c.state(), draft)
	}
}

func (c *coordinator) setTimers(ready driver.Ready) {
	for _, at := range ready.WakeAt {
		// The timer holds no coordinator, so the session may leave memory.
		sessions, id := c.host.Sessions, c.owner.Session
		c.host.Clock.AfterFunc(at.Time().Sub(c.host.Clock.Now()), func() { sessions.Wake(id, op.Wake{}) })
	}
	if ready.Retry == nil {
		return
	}
	if !c.journalFailing {
		c.log().Warn("cannot append; trying again", zap.Error(ready.Retry))
	}
	c.journalFailing = true
	c.host.sendAfter(retryDelay, c.actor.Self(), retryDue{})
}

// saveStateCache saves the state, if at least so many events have come since the last time.
func (c *coordinator) saveStateCache(events uint64) {
	if c.uncached < events || c.state().Next == 0 || c.host.Passive {
		return
	}
	c.uncached = 0
	if err := c.host.Store.SaveStateCache(c.owner, c.state()); err != nil {
		c.log().Warn("cannot save the state cache", zap.Error(err))
	}
}
