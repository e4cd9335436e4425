package supervise

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

const (
	// maxInFlight bounds the requests that wait in mailboxes, which have no bound of their
	// own. Interrupts may go on to twice that, so that an overload can be stopped.
	maxInFlight = 16384
	// maxDirectoryChecks allows for a session that moves while its directory is looked for.
	maxDirectoryChecks = 4
)

// request is an operation on its way through a shard to a coordinator.
type request struct {
	op.Envelope
	// anywhere says that no node has the session's directory, so this one must do.
	anywhere bool
	// directory says whether this node has it, once a coordinator has asked.
	directory checkedDirectory
	// serial is set by the shard. See [atRest].
	serial uint64
	// attempts counts the times that the shard has begun to route it.
	attempts int

	// done is nil once the request is answered, and if nobody waits for that.
	done     chan<- answer
	inFlight *atomic.Int64
}

type answer struct {
	reply op.Reply
	err   error
}

// answer counts only the first time.
func (r *request) answer(reply op.Reply, err error) {
	if r.done == nil {
		return
	}
	r.inFlight.Add(-1)
	done := r.done
	r.done = nil
	done <- answer{reply, err}
}

func (r *request) fail(err error) { r.answer(nil, err) }

func (r *request) isInterrupt() bool {
	_, ok := r.Request.(op.Interrupt)
	return ok
}

// Deliver has a request performed on this node. If ctx ends first, it may be performed all
// the same. With anywhere, the node takes the session even if it lacks its directory.
func (s *Supervisor) Deliver(ctx context.Context, e op.Envelope, anywhere bool) (op.Reply, error) {
	return s.Gate.Send(ctx, e, func(ctx context.Context, e op.Envelope) (op.Reply, error) {
		return s.askWithDirectory(ctx, e, anywhere)
	})
}

// askWithDirectory looks for the session's directory whenever its coordinator needs to know.
func (s *Supervisor) askWithDirectory(ctx context.Context, e op.Envelope, anywhere bool) (op.Reply, error) {
	var directory checkedDirectory
	for range maxDirectoryChecks {
		reply, err := s.ask(ctx, &request{Envelope: e, anywhere: anywhere, directory: directory})
		unchecked, ok := errors.AsType[uncheckedDirectory](err)
		if !ok {
			return reply, err
		}
		directory, err = s.lookFor(ctx, unchecked.path)
		if err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w: the session keeps changing its directory", session.ErrUnavailable)
}

// Enqueue hands a request to its session, and does not wait for the answer.
func (s *Supervisor) Enqueue(e op.Envelope) { s.send(&request{Envelope: e}) }

func (s *Supervisor) ask(ctx context.Context, r *request) (op.Reply, error) {
	limit := int64(maxInFlight)
	if r.isInterrupt() {
		limit *= 2
	}
	inFlight := s.inFlight.Add(1)
	if inFlight > limit {
		s.inFlight.Add(-1)
		return nil, fmt.Errorf("%w: %d requests are waiting", session.ErrLimit, limit)
	}
	done := make(chan answer, 1)
	r.done = done
	r.inFlight = &s.inFlight
	s.send(r)
	select {
	case a := <-done:
		return a.reply, a.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Supervisor) send(r *request) {
	shard := s.shards[maphash.String(s.hashSeed, r.Session)%uint64(len(s.shards))]
	s.system.Root.Send(shard.pid, r)
}
