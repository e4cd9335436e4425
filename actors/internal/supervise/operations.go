package supervise

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

var errDeletionStuck = fmt.Errorf(
	"%w: the session's work was told to stop and has not ended; the deletion finishes by itself when it does",
	session.ErrUnavailable)

func (c *coordinator) create(q op.Create) (op.Created, error) {
	deleted := c.erased && c.state().Next == 0
	foreign := c.state().Next > 0 && c.state().Info.User != q.Setup.User
	switch {
	case foreign || (deleted && q.Setup.User != ""):
		return op.Created{}, op.IDTaken(q.ID)
	case deleted:
		return op.Created{}, fmt.Errorf("%w: session %s was deleted, and its id cannot be used again", session.ErrConflict, q.ID)
	}
	reply := c.submit(lifecycle.Create(q))
	return op.Created{Info: reply.State.Info}, reply.Err
}

func (c *coordinator) interrupt(q op.Interrupt, caller identity.Caller) (op.Interrupted, error) {
	turnedAway := c.host.Gate.TurnAway(c.owner.Session)
	reply := c.step(driver.Interrupt{Resume: q.Resume, Drop: q.Drop, All: q.All, By: caller.Person(), Spare: c.commandRunner(caller)})
	return op.Interrupted{Any: reply.FoundWork || turnedAway, State: reply.State}, reply.Err
}

func (c *coordinator) view() (op.View, error) {
	if c.host.Node.Broadcast.PublishesInDoubt() {
		if err := c.step(driver.Settle{}).Err; err != nil {
			return op.View{}, err
		}
	}
	if c.state().Seeding {
		return op.View{}, c.notFound()
	}
	view := op.View{
		State:       c.state(),
		Draft:       c.draft.Text(),
		Output:      c.output.Latest(),
		Stuck:       c.stuck(),
		NoWorkspace: c.noWorkspace,
	}
	if !c.noWorkspace {
		view.Node = c.host.Node.Membership.Address()
	}
	return view, nil
}

func (c *coordinator) wake() {
	if c.stuck() {
		c.log().Warn("a cancel is stuck: its work has not stopped", zap.Time("since", c.state().Cancel.Since.Time()))
		answerAll(&c.awaitingErasure, errDeletionStuck)
	}
	c.step(driver.Wake{})
}

func (c *coordinator) stuck() bool {
	return c.state().Stuck(c.host.now(), c.host.Config.Lifecycle.Grace+KillTimeout)
}

func (c *coordinator) answer(q op.Answer, caller identity.Caller) error {
	if err := c.flush(); err != nil {
		return err
	}
	asked, _, err := c.host.Store.Request(c.owner.Session, q.Request)
	if err != nil {
		return err
	}
	cmd := lifecycle.Answer{Request: q.Request, Answer: q.Answer, By: caller.Person(), Known: asked != nil}
	if q.Answer.Decision == session.Always {
		// The approval is saved first, so that the session's next call finds it. But an
		// answer that will be refused must save nothing.
		if err := c.driver.Check(c.env(), cmd); err != nil {
			return err
		}
		if err := c.host.Family.SaveApprovals(c.state().Info.Setup, asked); err != nil {
			return err
		}
	}
	return c.submit(cmd).Err
}

func (c *coordinator) charge(q op.Charge) (op.Charged, error) {
	// An earlier try may be in doubt.
	if err := c.flush(); err != nil {
		return op.Charged{}, err
	}
	untaken, err := c.host.Store.Untaken(c.owner.Session, q.Charges)
	if err != nil {
		return op.Charged{}, err
	}
	if len(untaken) > 0 {
		if err := c.submit(lifecycle.TakeCharges{From: q.From, Charges: untaken}).Err; err != nil {
			return op.Charged{}, err
		}
	}
	return op.Charged{Account: c.state().Account(&c.host.Policy), Parent: c.state().Info.Parent}, nil
}

func (c *coordinator) useTree(q op.UseTree) (op.TreeUsed, error) {
	err := c.submit(lifecycle.UseTree(q)).Err
	if refusal, ok := errors.AsType[*session.Failure](err); ok {
		return op.TreeUsed{Refusal: refusal}, nil
	}
	return op.TreeUsed{}, err
}

func (c *coordinator) revert(r *request, q op.Revert) {
	if err := c.submit(lifecycle.BeginRevert(q)).Err; err != nil {
		r.fail(err)
		return
	}
	c.awaitingRevert = append(c.awaitingRevert, r)
}

func (c *coordinator) delete(r *request) {
	var cmd lifecycle.Command = lifecycle.Delete{By: r.Caller.Person()}
	if c.state().Deleting {
		cmd = lifecycle.Wake{} // This tries the erasure again, if that has failed.
	}
	if err := c.submit(cmd).Err; err != nil {
		r.fail(err)
		return
	}
	c.awaitingErasure = append(c.awaitingErasure, r)
}

func (c *coordinator) expire(r *request, q op.Expire) {
	children, err := c.host.Store.Listed(store.ChildrenOf(c.owner.Session))
	switch {
	case err != nil:
		r.fail(err)
	case len(children) > 0 || !c.idle() || !c.state().Expired(q.Before):
		r.fail(session.ErrBusy)
	default:
		c.delete(r)
	}
}
