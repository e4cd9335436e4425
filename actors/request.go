package actors

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// maxInFlight bounds the requests that wait in mailboxes, which have no bound of
// their own. Interrupts may go on to twice that, so that an overload can be stopped.
const maxInFlight = 16384

// request carries an operation through a shard to a coordinator.
type request struct {
	session string
	caller  identity.Caller
	op      op.Request
	// anywhere says that no node has the session's directory, so any must do.
	anywhere bool
	// directory says whether this node has it, once a coordinator has wanted to know.
	directory checkedDirectory
	// serial is set by the shard, which learns from it that nothing is in transit.
	serial uint64

	host *Host
	done chan outcome // nil for a wake, which nobody awaits
}

type outcome struct {
	value op.Reply
	err   error
}

// finish answers r, if there is one. Only the first answer counts.
func (r *request) finish(value op.Reply, err error) {
	if value == nil {
		value = op.Done{}
	}
	if r != nil && r.host != nil {
		r.host.inFlight.Add(-1)
		r.host = nil
		r.done <- outcome{value, err}
	}
}

// localSessions is the sessions of this node.
type localSessions struct{ host *Host }

func (s localSessions) Deliver(ctx context.Context, e op.Envelope, anywhere bool) (op.Reply, error) {
	return s.host.gate.Send(ctx, e, func(ctx context.Context, e op.Envelope) (op.Reply, error) {
		return s.host.deliver(ctx, &request{session: e.Session, caller: e.Caller, op: e.Request, anywhere: anywhere})
	})
}

func (s localSessions) Enqueue(e op.Envelope) {
	s.host.send(&request{session: e.Session, caller: e.Caller, op: e.Request})
}

// perform runs in the coordinator. It finishes r, or hands it to work that will.
func (c *coordinator) perform(r *request) {
	switch o := r.op.(type) {
	case op.Create:
		createOp(o).perform(c, r)
	case op.Prompt:
		promptOp{Prompt: o, From: r.caller.CommandIn(r.session)}.perform(c, r)
	case op.Interrupt:
		interruptOp(o).perform(c, r)
	case op.Answer:
		answerOp{Request: o.Request, Answer: o.Answer}.perform(c, r)
	case op.Command:
		commandOp(o).perform(c, r)
	case op.Read:
		viewOp{}.perform(c, r)
	case op.Wake:
		wakeOp(o).perform(c, r)
	case op.Delete:
		deleteOp{}.perform(c, r)
	case op.Expire:
		expireOp(o).perform(c, r)
	case op.Revert:
		revertOp(o).perform(c, r)
	case op.Charge:
		chargeOp(o).perform(c, r)
	case op.UseTree:
		useTreeOp(o).perform(c, r)
	case op.Seed:
		seedOp(o).perform(c, r)
	}
}

// maxDirectoryChecks allows for a session that moves while its directory is looked for.
const maxDirectoryChecks = 4

// deliver performs a request on this host.
func (h *Host) deliver(ctx context.Context, r *request) (op.Reply, error) {
	for range maxDirectoryChecks {
		value, err := h.deliverOnce(ctx, r)
		unchecked, again := errors.AsType[uncheckedDirectory](err)
		if !again {
			return value, err
		}
		r = &request{session: r.session, caller: r.caller, op: r.op, anywhere: r.anywhere, directory: checkDirectory(unchecked.path)}
	}
	return nil, fmt.Errorf("%w: the session keeps changing its directory", session.ErrUnavailable)
}

func (h *Host) deliverOnce(ctx context.Context, r *request) (op.Reply, error) {
	limit := int64(maxInFlight)
	if _, urgent := r.op.(op.Interrupt); urgent {
		limit *= 2
	}
	if h.inFlight.Add(1) > limit {
		h.inFlight.Add(-1)
		return nil, fmt.Errorf("%w: %d requests are waiting", session.ErrLimit, limit)
	}
	done := make(chan outcome, 1)
	r.host, r.done = h, done
	h.send(r)
	select {
	case out := <-done:
		return out.value, out.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// wake makes a session look at its journal and the clock.
func (h *Host) wake(id string) { h.sessions.Wake(id, op.Wake{}) }

func (h *Host) send(r *request) {
	h.system.Root.Send(h.shards[maphash.String(h.hashSeed, r.session)%uint64(len(h.shards))], r)
}
