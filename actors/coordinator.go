package actors

import (
	"errors"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// coordinator is a session's actor. It waits for the journal and for nothing
// else, so an interrupt never queues behind a model or a tool.
type coordinator struct {
	host  *Host
	actor actor.Context
	owner store.Owner
	seen  uint64 // the serial of the latest request

	state      *lifecycle.State // nil until loaded
	erased     bool
	unsaved    uint64 // events since the snapshot
	recovered  bool
	recovering []*request // wait while a previous owner's processes are ended
	// In a cluster, foreign says that the previous owner's processes were on another
	// node, and homeless that no node has the session's directory.
	foreign, homeless bool

	// backlog holds the reports that the journal has not taken yet, and doubt the
	// decision whose append may or may not have landed.
	backlog []lifecycle.Command
	doubt   *doubt
	// retrying says that a timer is set, and failing that the log has been told.
	retrying, failing bool

	runners  map[*runner]struct{}
	join     *join
	drained  bool
	draft    *feed.Draft
	recent   recent
	history  *agent.History
	routed   *agent.Routing
	titling  string // the execution in which a title was last tried
	rebill   bool   // a bill was due while one was under way
	deleters []*request
	reverter *request

	// abandoned says that this instance has let go of its work, and may write nothing.
	abandoned bool
}

func coordinatorProps(h *Host, id string) *actor.Props {
	return actor.PropsFromProducer(func() actor.Actor {
		return &coordinator{host: h, owner: store.Owner{Session: id}, runners: map[*runner]struct{}{}}
	}, actor.WithDispatcher(dispatcher))
}

func (c *coordinator) Receive(ctx actor.Context) {
	c.actor = ctx
	defer c.reportPanic()
	// An actor that is stopping still gets messages until its runners have ended.
	if c.abandoned {
		if f, ok := ctx.Message().(finished); ok {
			c.runnerFinished(f)
		}
		return
	}
	switch msg := ctx.Message().(type) {
	case *request:
		c.seen = msg.serial
		c.serve(msg)
	case finished:
		c.runnerFinished(msg)
	case drafted:
		c.showDraft(msg.draft)
	case nudge:
		c.retrying = false
		_ = c.flush() // a failure sets the timer for the next nudge
	case passivate:
		if msg.abandon {
			c.abandon()
		} else {
			c.saveSnapshot(snapshotOnLeaving)
			c.release()
		}
		ctx.Stop(ctx.Self())
		return
	case *actor.Restarting:
		c.abandon()
		return
	default:
		return
	}
	c.drain()
	c.finishJoin()
	c.dropRoute()
	if c.idle() {
		ctx.Send(ctx.Parent(), atRest{c.owner.Session, c.seen, c.state == nil || c.state.Next == 0 || c.homeless})
	}
}

// idle reports whether leaving memory would lose nothing.
func (c *coordinator) idle() bool {
	unwritten := len(c.backlog) > 0 || c.doubt != nil || c.join != nil
	return len(c.runners) == 0 && (!unwritten || c.host.overdue.Load())
}

func (c *coordinator) serve(r *request) {
	if err := c.load(r); err != nil {
		if _, deleting := r.op.(op.Delete); deleting && errors.Is(err, persistence.ErrCorrupt) {
			// No state is left to cancel, and there is no other way to be rid of it.
			r.finish(nil, c.host.store.Erase(c.owner))
			return
		}
		if !refused(err) && !errors.Is(err, session.ErrUnavailable) {
			c.log().Error("cannot load the session", zap.Error(err))
		}
		r.finish(nil, err)
		return
	}
	_, creating := r.op.(op.Create)
	_, seeding := r.op.(op.Seed)
	_, viewing := r.op.(op.Read)
	switch {
	case c.state.Next == 0 && !creating && !seeding:
		r.finish(nil, c.notFound())
	case c.recovered || viewing && c.passive():
		c.perform(r)
	default:
		if c.recovering = append(c.recovering, r); len(c.recovering) == 1 {
			c.beginRecovery()
		}
	}
}

func (c *coordinator) load(r *request) error {
	if err := c.checkClaim(); err != nil || c.state != nil {
		return err
	}
	if err := c.claim(r); err != nil {
		return err
	}
	head, err := c.host.store.Head(c.owner.Session)
	if err != nil {
		return err
	}
	// The epoch rides on this owner's first append.
	c.owner.Epoch = head.Epoch + 1
	state, replayed, err := c.host.store.Load(c.owner.Session, head)
	if err != nil {
		return err
	}
	c.state, c.unsaved, c.erased, c.recovered = state, replayed, head.Erased, head.Next == 0
	return nil
}

// wakeOp is advisory. Reaching the coordinator at all has recovered the session.
type wakeOp op.Wake

func (wakeOp) perform(c *coordinator, r *request) {
	defer r.finish(nil, nil)
	if c.stuck() {
		c.log().Warn("a cancel is stuck: its work has not stopped", zap.Time("since", c.state.Cancel.Since.Time()))
		c.answerDeleters(errDeletionStuck)
	}
	if len(c.backlog) == 0 {
		c.report(lifecycle.Wake{})
		c.reapStrays()
	}
}

func (c *coordinator) stuck() bool {
	return c.state.Stuck(c.host.now(), c.host.config.Lifecycle.Grace+killPatience)
}

func (c *coordinator) notFound() error {
	return fmt.Errorf("%w: %s", session.ErrNotFound, c.owner.Session)
}

func (c *coordinator) log() *zap.Logger {
	return c.host.log.WithLazy(zap.String("session", c.owner.Session))
}
