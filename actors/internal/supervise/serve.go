package supervise

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// serve loads and recovers the session if need be, and performs a request.
func (c *coordinator) serve(r *request) {
	if err := c.load(r); err != nil {
		c.loadFailed(r, err)
		return
	}
	_, reading := r.Request.(op.Read)
	switch {
	case (c.state().Next == 0 || !r.Caller.Sees(c.state().Info.User)) && !creates(r.Request):
		// Whatever has been checked on the way, the session itself decides whom it serves.
		r.fail(c.notFound())
	case c.driver.Recovered():
		c.serving = true
		c.perform(r)
		c.step(driver.Look{})
	case reading && c.passive():
		c.perform(r) // Looking at a stopped host's data must not change it.
	default:
		c.awaitingRecovery = append(c.awaitingRecovery, r)
		c.step(driver.Recover{Foreign: c.foreign})
	}
}

func creates(q op.Request) bool {
	switch q.(type) {
	case op.Create, op.Seed:
		return true
	}
	return false
}

func (c *coordinator) loadFailed(r *request, err error) {
	if r.Caller.Member() && !redirects(err) {
		if user, listed := c.host.Store.UserOf(c.owner.Session); listed && !r.Caller.Sees(user) {
			r.fail(c.notFound())
			return
		}
	}
	if _, deleting := r.Request.(op.Delete); deleting && errors.Is(err, persistence.ErrCorrupt) {
		// No state is left to cancel, and there is no other way to be rid of the session.
		r.answer(op.Done{}, c.host.Store.Erase(c.owner))
		return
	}
	if !redirects(err) && !errors.Is(err, session.ErrUnavailable) {
		c.log().Error("cannot load the session", zap.Error(err))
	}
	r.fail(err)
}

// serveAwaitingRecovery keeps each request in the list while it is served, so that it is
// answered even if that panics.
func (c *coordinator) serveAwaitingRecovery() {
	for len(c.awaitingRecovery) > 0 {
		if c.driver != nil && !c.driver.Recovered() {
			return
		}
		c.serve(c.awaitingRecovery[0])
		c.awaitingRecovery = c.awaitingRecovery[1:]
	}
}

// perform answers a request, or hands it to the work that will.
func (c *coordinator) perform(r *request) {
	switch q := r.Request.(type) {
	case op.Prompt:
		c.prompt(r, q)
	case op.Check:
		c.check(r, q)
	case op.Interrupt:
		r.answer(c.interrupt(q, r.Caller))
	case op.Read:
		r.answer(c.view())
	case op.Wake:
		c.wake()
		r.answer(op.Done{}, nil)
	case op.Command:
		reply := c.submit(q.Command)
		r.answer(op.Done{Changed: len(reply.Events) > 0}, reply.Err)
	case op.Create:
		r.answer(c.create(q))
	case op.Answer:
		r.answer(op.Done{}, c.answer(q, r.Caller))
	case op.Charge:
		r.answer(c.charge(q))
	case op.UseTree:
		r.answer(c.useTree(q))
	case op.Seed:
		r.answer(c.seed(q))
	case op.Revert:
		c.revert(r, q)
	case op.Delete:
		c.delete(r)
	case op.Expire:
		c.expire(r, q)
	default:
		panic(fmt.Sprintf("supervise: nothing performs %T", q))
	}
}
