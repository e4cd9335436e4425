package route

import (
	"errors"
	"time"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// incomingCall remembers another node's request, so that it is not performed twice.
// The router's incomingMu guards it.
type incomingCall struct {
	// stream is nil unless the reply is streamed.
	stream *streamWriter
	// lastHeard is when the caller last sent anything about the call.
	lastHeard time.Time
	// done is zero while the request is performed.
	done time.Time
	// reply is kept from then until the caller has it.
	reply *wire.Reply
}

// findIncoming notes that a call's caller is alive, and returns a copy of what is known of the call.
func (r *Router) findIncoming(id callID) (c incomingCall, known bool) {
	r.incomingMu.Lock()
	defer r.incomingMu.Unlock()
	stored, known := r.incoming[id]
	if !known {
		return incomingCall{}, false
	}
	stored.lastHeard = time.Now()
	return *stored, true
}

func (r *Router) onRequest(id callID, request *wire.Request) {
	r.incomingMu.Lock()
	c, known := r.incoming[id]
	if !known {
		c = &incomingCall{lastHeard: time.Now()}
		if request.GetForward() != nil {
			c.stream = r.newStreamWriter(id)
		}
		r.incoming[id] = c
	}
	current := *c
	r.incomingMu.Unlock()

	if known {
		r.sendProgress(id, current)
		return
	}
	go r.answer(id, request, current.stream)
}

func (r *Router) onProbe(id callID, probe *wire.Probe) {
	c, known := r.findIncoming(id)
	if !known {
		r.send(id, &wire.Envelope{Message: &wire.Envelope_Unknown{Unknown: &wire.Unknown{}}})
		return
	}
	if c.stream != nil {
		c.stream.credit(probe.GetConsumed())
	}
	r.sendProgress(id, c)
}

// sendProgress tells a caller that its request is under way, or sends the reply again.
func (r *Router) sendProgress(id callID, c incomingCall) {
	switch {
	case c.done.IsZero():
		working := &wire.Working{}
		if c.stream != nil {
			working.Chunks = c.stream.sentCount()
		}
		r.send(id, &wire.Envelope{Message: &wire.Envelope_Working{Working: working}})
	case c.reply != nil:
		r.send(id, &wire.Envelope{Message: &wire.Envelope_Reply{Reply: c.reply}})
	}
}

func (r *Router) onCredit(id callID, credit *wire.Credit) {
	if c, _ := r.findIncoming(id); c.stream != nil {
		c.stream.credit(credit.GetConsumed())
	}
}

func (r *Router) onResend(id callID, resend *wire.Resend) {
	if c, _ := r.findIncoming(id); c.stream != nil {
		c.stream.resend(resend.GetSeq())
	}
}

// onCallerDone lets go of a reply that its caller has, or no longer wants. The call
// itself is remembered, in case a copy of its request is still on the way.
func (r *Router) onCallerDone(id callID) {
	r.incomingMu.Lock()
	defer r.incomingMu.Unlock()
	if c, known := r.incoming[id]; known {
		c.dropReply()
	}
}

func (c *incomingCall) dropReply() {
	c.reply = nil
	if c.stream != nil {
		c.stream.close()
	}
}

// answer performs a request, and sends its reply.
func (r *Router) answer(id callID, request *wire.Request, stream *streamWriter) {
	reply, err := r.perform(request, stream)
	if err != nil {
		reply = failureReply(err)
	}
	if operation := request.GetSession(); operation != nil {
		reply.Position = r.config.Journal.Position(operation.GetSession())
	}
	if stream != nil {
		reply.Chunks = stream.sentCount()
	}

	r.incomingMu.Lock()
	if request.GetRepeatable() {
		delete(r.incoming, id)
	} else {
		r.incoming[id].done = time.Now()
		r.incoming[id].reply = reply
	}
	r.incomingMu.Unlock()
	r.send(id, &wire.Envelope{Message: &wire.Envelope_Reply{Reply: reply}})
}

func (r *Router) perform(request *wire.Request, stream *streamWriter) (*wire.Reply, error) {
	age := r.config.Clock().Sub(time.UnixMilli(request.GetStamp()))
	if age > r.config.Lease || !r.holdsLease(member.LeaseID(request.GetLease())) {
		if request.GetResent() {
			return nil, errOutcomeUnknown // An earlier copy may have been performed and forgotten.
		}
		return nil, port.ErrMoved
	}
	switch service := request.GetService().(type) {
	case *wire.Request_Session:
		return r.serveSession(service.Session)
	case *wire.Request_Drain:
		return &wire.Reply{}, r.serveDrain(service.Drain)
	case *wire.Request_DrainStatus:
		return r.serveDrainStatus()
	case *wire.Request_Forward:
		return &wire.Reply{}, r.serveForward(service.Forward, stream)
	}
	return nil, errors.New("this node does not offer the service that was asked for")
}

func (r *Router) holdsLease(id member.LeaseID) bool { return id != 0 && id == r.config.Self.LeaseID() }

// Expire cleans up after callers until the node has left. It ends the streams whose callers
// are silent, and forgets the calls whose requests would be refused for their age by now.
func (r *Router) Expire() {
	lease := r.config.Lease
	for await.Sleep(r.life, lease) {
		r.incomingMu.Lock()
		for id, c := range r.incoming {
			switch {
			case c.done.IsZero():
				if c.stream != nil && time.Since(c.lastHeard) > lease {
					c.stream.close()
				}
			case time.Since(c.done) > 2*lease:
				c.dropReply()
				delete(r.incoming, id)
			}
		}
		r.incomingMu.Unlock()
	}
}
