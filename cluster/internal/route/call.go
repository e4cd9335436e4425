package route

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/base/await"
)

const probeInterval = 250 * time.Millisecond

// outgoingCall is a call of this node's that waits for its reply.
type outgoingCall struct {
	id callID
	// stream is nil unless the reply is streamed.
	stream *streamReader

	// alive and unknown are raised by the callee's answers to probes.
	alive   await.Flag
	unknown await.Flag
	ended   chan callEnd
}

type callEnd struct {
	reply *wire.Reply
	err   error
}

// end never blocks. Only the first end counts.
func (c *outgoingCall) end(reply *wire.Reply, err error) {
	select {
	case c.ended <- callEnd{reply, err}:
	default:
	}
}

// call has a node perform a request, and returns its reply, which may be a failure.
func (r *Router) call(ctx context.Context, to member.Member, request *wire.Request) (*wire.Reply, error) {
	if err := to.CheckFormat(); err != nil {
		return nil, err
	}
	c := r.beginCall(to.Address, nil)
	defer r.endCall(c)
	return r.exchange(ctx, c, to, request)
}

func (r *Router) beginCall(address string, stream *streamReader) *outgoingCall {
	r.outgoingMu.Lock()
	defer r.outgoingMu.Unlock()
	r.lastCall++
	c := &outgoingCall{
		id:      callID{address: address, number: r.lastCall},
		stream:  stream,
		alive:   await.NewFlag(),
		unknown: await.NewFlag(),
		ended:   make(chan callEnd, 1),
	}
	r.outgoing[c.id.number] = c
	return c
}

func (r *Router) endCall(c *outgoingCall) {
	r.outgoingMu.Lock()
	defer r.outgoingMu.Unlock()
	delete(r.outgoing, c.id.number)
}

// exchange sends a request, and probes until its reply has come or the callee is silent.
// It takes the service and Repeatable from request.
func (r *Router) exchange(
	ctx context.Context, c *outgoingCall, to member.Member, request *wire.Request,
) (*wire.Reply, error) {
	sendRequest := func(resent bool) {
		// Every copy has the same stamp, so that the callee refuses what it may have forgotten.
		r.send(c.id, &wire.Envelope{Message: &wire.Envelope_Request{Request: &wire.Request{
			Lease:      uint64(to.LeaseID),
			Stamp:      to.Time,
			Resent:     resent,
			Repeatable: request.GetRepeatable(),
			Service:    request.GetService(),
		}}})
	}
	sendRequest(false)
	ticker := time.NewTicker(probeInterval)
	defer ticker.Stop()
	// Probes are counted, not timed, so that a pause of this node is no silence of the other.
	unanswered := 0
	for unanswered < r.maxUnansweredProbes() {
		select {
		case end := <-c.ended:
			if end.err == nil && !request.GetRepeatable() {
				r.send(c.id, &wire.Envelope{Message: &wire.Envelope_Ack{Ack: &wire.Ack{}}})
			}
			return end.reply, end.err
		case <-c.alive:
			unanswered = 0
		case <-c.unknown:
			unanswered = 0
			sendRequest(true)
		case <-ticker.C:
			unanswered++
			r.sendProbe(c)
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-r.life.Done():
			return nil, errOutcomeUnknown
		}
	}
	return nil, fmt.Errorf("node %s: %w", to.Address, errOutcomeUnknown)
}

func (r *Router) sendProbe(c *outgoingCall) {
	probe := &wire.Probe{}
	if c.stream != nil {
		probe.Consumed = c.stream.consumed.Load()
	}
	r.send(c.id, &wire.Envelope{Message: &wire.Envelope_Probe{Probe: probe}})
}

// maxUnansweredProbes outlasts one failed dial, unless the quorum is gone, and the callee
// probably with it.
func (r *Router) maxUnansweredProbes() int {
	const perDial = int(dialTimeout / probeInterval)
	if r.config.Self.Ready() != nil {
		return perDial
	}
	return 3 * perDial
}

// findOutgoing returns the call that a callee's message is about, or nil if it has ended.
func (r *Router) findOutgoing(id callID) *outgoingCall {
	r.outgoingMu.Lock()
	defer r.outgoingMu.Unlock()
	return r.outgoing[id.number]
}

func (r *Router) onWorking(id callID, working *wire.Working) {
	if c := r.findOutgoing(id); c != nil {
		c.alive.Raise()
		r.requestLostChunks(c, working.GetChunks())
	}
}

func (r *Router) onUnknown(id callID) {
	if c := r.findOutgoing(id); c != nil {
		c.unknown.Raise()
	}
}

func (r *Router) onChunk(id callID, chunk *wire.Chunk) {
	if c := r.findOutgoing(id); c != nil && c.stream != nil {
		c.alive.Raise()
		c.stream.add(chunk)
	}
}

func (r *Router) onReply(id callID, reply *wire.Reply) {
	c := r.findOutgoing(id)
	if c == nil {
		return
	}
	lost := r.requestLostChunks(c, reply.GetChunks())
	if lost && reply.GetFailure() == nil {
		c.alive.Raise() // The next probe brings the reply again.
		return
	}
	c.end(reply, nil)
}

func (r *Router) onIncompatible(id callID, cause error) {
	if c := r.findOutgoing(id); c != nil {
		c.end(nil, cause)
	}
}

// requestLostChunks asks for those of the sent chunks that have not come, if there are any.
func (r *Router) requestLostChunks(c *outgoingCall, sent uint64) (lost bool) {
	if c.stream == nil {
		return false
	}
	received := c.stream.receivedCount()
	if received >= sent {
		return false
	}
	r.send(c.id, &wire.Envelope{Message: &wire.Envelope_Resend{Resend: &wire.Resend{Seq: received}}})
	return true
}
