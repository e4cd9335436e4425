package actors

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// maxInFlight bounds the requests that wait in mailboxes, which have no bound of
// their own. Interrupts may go on to twice that, so that an overload can be stopped.
const maxInFlight = 16384

// An operation is what a request asks of a session. It is plain data, and one of
// the [travellers], so that it can go to another node.
type operation interface {
	// perform runs in the coordinator. It finishes r, or hands it to work that will.
	perform(c *coordinator, r *request)
}

// request carries an operation through a shard to a coordinator.
type request struct {
	session string
	op      operation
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
	value any
	err   error
}

// finish answers r, if there is one. Only the first answer counts.
func (r *request) finish(value any, err error) {
	if r != nil && r.host != nil {
		r.host.inFlight.Add(-1)
		r.host = nil
		r.done <- outcome{value, err}
	}
}

// ask performs op on a session. If ctx ends first, op may be performed all the same.
func ask[T any](ctx context.Context, h *Host, id string, op operation) (value T, err error) {
	if !ids.Valid("ses", id) {
		return value, fmt.Errorf("%w: %.300q", session.ErrNotFound, id)
	}
	if err := ctx.Err(); err != nil {
		return value, err
	}
	if h.node != nil {
		return askOwner[T](ctx, h.node, id, op)
	}
	out, err := h.deliver(ctx, &request{session: id, op: op})
	value, _ = out.(T)
	return value, err
}

// passing reports whether a request that failed with err may succeed later.
func passing(err error) bool {
	return errors.Is(err, session.ErrUnavailable) || errors.Is(err, session.ErrLimit)
}

// maxDirectoryChecks allows for a session that moves while its directory is looked for.
const maxDirectoryChecks = 4

// deliver performs a request on this host.
func (h *Host) deliver(ctx context.Context, r *request) (any, error) {
	for range maxDirectoryChecks {
		value, err := h.deliverOnce(ctx, r)
		unchecked, again := errors.AsType[uncheckedDirectory](err)
		if !again {
			return value, err
		}
		r = &request{session: r.session, op: r.op, anywhere: r.anywhere, directory: checkDirectory(unchecked.path)}
	}
	return nil, fmt.Errorf("%w: the session keeps changing its directory", session.ErrUnavailable)
}

func (h *Host) deliverOnce(ctx context.Context, r *request) (any, error) {
	limit := int64(maxInFlight)
	if _, urgent := r.op.(interruptOp); urgent {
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

// tell is ask for an operation with no result.
func tell(ctx context.Context, h *Host, id string, op operation) error {
	_, err := ask[any](ctx, h, id, op)
	return err
}

// wake makes a session look at its journal and the clock.
func (h *Host) wake(id string) { h.wakeWith(id, wakeOp{}) }

func (h *Host) wakeWith(id string, op wakeOp) {
	if h.node == nil {
		h.send(&request{session: id, op: op})
		return
	}
	go func() { _ = tell(h.afterlife, h, id, op) }() // A sweep makes up for one that is lost.
}

func (h *Host) send(r *request) {
	h.system.Root.Send(h.shards[maphash.String(h.hashSeed, r.session)%uint64(len(h.shards))], r)
}
