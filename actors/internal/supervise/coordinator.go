package supervise

import (
	"fmt"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

var errRestarted = fmt.Errorf("%w: the session's actor failed and is rebuilt from its journal", session.ErrUnavailable)

// coordinator is a session's actor. It gives its driver what happens, and carries out what
// the driver asks for. It waits for the journal and for nothing else, so an interrupt never
// queues behind a model or a tool.
type coordinator struct {
	host  *Supervisor
	actor actor.Context
	owner store.Owner
	// seen is the serial of the last message from the shard.
	seen uint64
	// refuseThrough is the resident's. See [resident.refuseThrough].
	refuseThrough *atomic.Uint64

	// driver is nil until the session is loaded.
	driver *driver.Driver
	placement
	// erased says that the session was deleted, so its id cannot be used again.
	erased bool
	// uncached counts the events since the state cache was saved.
	uncached uint64
	// journalFailing keeps a run of failed writes to one line in the log.
	journalFailing bool

	runners []*runner
	// output is that of the call with effects that is running, if any.
	output *feed.Output
	// These are kept from one runner for the next.
	draft   *feed.Draft
	recent  recent
	history *agent.History
	routing *agent.Routing
	// shared is nil while the session is idle.
	shared *agent.Shared

	// These requests have been taken, and wait for their answers.
	awaitingRecovery []*request
	awaitingErasure  []*request
	awaitingRevert   []*request
	preparations     []*preparation

	// calling says that a call with effects has had a runner since [startGate] was last told.
	calling bool
	// needsSeats says that the session has a user, who may have a limit.
	needsSeats bool
	// serving says that the session's recovery is behind it.
	serving bool
	// abandoned says that this instance has let go of its work, and may write nothing.
	abandoned bool
}

// The messages that a coordinator gets from its own timer and runners.
type (
	retryDue     struct{}
	draftChanged struct{ draft *feed.Draft }
	// messageCutShort is sent by an instance whose work on a message has not returned.
	messageCutShort struct{ instance *coordinator }
)

func coordinatorProps(host *Supervisor, r *resident) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor {
		return &coordinator{host: host, owner: store.Owner{Session: r.session}, refuseThrough: &r.refuseThrough}
	}, actor.WithDispatcher(dispatcher{}))
}

func (c *coordinator) Receive(ctx actor.Context) {
	c.actor = ctx
	switch msg := ctx.Message().(type) {
	case *request:
		c.seen = msg.serial
		if c.abandoned || msg.serial <= c.refuseThrough.Load() {
			msg.fail(errRestarted) // The nudge that follows a restart finds out if the session is at rest.
			return
		}
		c.handle(func() { c.serve(msg) })
	case runnerDone:
		c.runnerDone(msg)
	case draftChanged:
		c.handle(func() { c.publishDraft(msg.draft) })
	case outputDue:
		c.handle(func() { c.publishOutput(msg.output) })
	case nudge:
		c.seen = msg.serial
		c.handle(c.retry)
	case retryDue:
		c.handle(c.retry)
	case passivate:
		c.passivate(msg)
	case messageCutShort:
		// A panic replaces the instance, so this one gets the message only after a runtime.Goexit.
		if msg.instance == c {
			panic(errGoexit)
		}
	case *actor.Restarting:
		c.abandon()
	}
}

// handle does the work of one message, and then tells the shard if nothing is left to do.
func (c *coordinator) handle(work func()) {
	// An actor that is stopping still gets messages, until its runners have ended.
	if c.abandoned {
		return
	}
	returned := false
	defer func() {
		if !returned {
			c.fail()
		}
	}()
	work()
	if c.driver != nil {
		c.tidy()
		c.shared.Journaled(c.state())
	}
	if c.idle() {
		c.shared.Close()
		c.shared = nil
		empty := c.driver == nil || c.state().Next == 0 || c.noWorkspace || c.state().Queued() != nil
		c.actor.Send(c.actor.Parent(), atRest{session: c.owner.Session, seen: c.seen, empty: empty})
	}
	returned = true
}

// tidy follows every message to a session that is loaded.
func (c *coordinator) tidy() {
	c.serveAwaitingRecovery()
	if c.driver == nil {
		return
	}
	if c.occupied != "" {
		c.followMove()
	}
	c.followSeat()
	// What was read of the config files counts until the step has started, or the budgets
	// have been read for it. Otherwise a busy host could read files and budgets by turns for ever.
	if !c.driver.Billing() {
		c.routing = nil
	}
	if c.calling && !c.driver.Calling() {
		c.calling = false
		c.host.starts.done(c.owner.Session)
	}
	if c.host.Leaving() {
		c.host.drainReport.await(c.owner.Session, c.describeRuns(c.driver.RunningCalls()))
	}
}

func (c *coordinator) retry() {
	if c.driver != nil && c.driver.Recovered() {
		c.step(driver.Retry{})
	}
}

func (c *coordinator) idle() bool {
	return c.driver == nil || (c.driver.Idle(c.host.overdue.Load()) && !c.awaitsSeat())
}

func (c *coordinator) passivate(order passivate) {
	if !order.abandon && !c.abandoned && c.driver != nil {
		c.saveStateCache(eventsPerCacheOnLeaving)
		c.release()
	}
	c.abandon()
	c.actor.Stop(c.actor.Self())
}

// fail runs while a panic is on its way to the shard. The restart may wait for a back-off,
// and nothing may work on or wait for that long.
func (c *coordinator) fail() {
	c.log().Error("the session's actor panicked", zap.Stack("stack"))
	if r, ok := c.actor.Message().(*request); ok {
		r.fail(errRestarted) // Proto.Actor drops the message on which an actor fails.
	}
	c.abandon()
	c.actor.Send(c.actor.Self(), messageCutShort{c})
	// The next instance goes on with the turn. Recovery counts that as a crash, which ends a loop of them.
	if c.serving && !c.host.closed() {
		c.host.Sessions.Wake(c.owner.Session, op.Wake{})
	}
}

// abandon lets go of all work. The restart or stop that follows waits for the runners to end.
func (c *coordinator) abandon() {
	c.abandoned = true
	c.shared.Close()
	c.occupy("")
	c.leaveSeat()
	c.host.cancels.Delete(c.owner.Session)
	c.host.starts.done(c.owner.Session)
	c.host.drainReport.await(c.owner.Session, nil)
	for _, r := range c.runners {
		r.abandon()
	}
	c.host.runners.Add(-int64(len(c.runners)))
	c.runners = nil
	for _, p := range c.preparations {
		p.answer(errRestarted)
	}
	answerAll(&c.awaitingRecovery, errRestarted)
	answerAll(&c.awaitingErasure, errRestarted)
	answerAll(&c.awaitingRevert, errRestarted)
}

// answerAll answers a list of requests that have no result, and empties it.
func answerAll(waiting *[]*request, err error) {
	for _, r := range *waiting {
		r.answer(op.Done{}, err)
	}
	*waiting = nil
}

func (c *coordinator) state() *lifecycle.State { return c.driver.State() }

func (c *coordinator) notFound() error {
	return fmt.Errorf("%w: %s", session.ErrNotFound, c.owner.Session)
}

func (c *coordinator) log() *zap.Logger {
	return c.host.Log.WithLazy(zap.String("session", c.owner.Session))
}
