// Package dispatch takes each request to its session, on whichever node owns it.
//
// It guarantees that a request for a session on this node is never encoded, and that
// one for another node arrives with its caller, and its error comes back with its kinds.
package dispatch

import (
	"context"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/internal/port"
)

// Local is the sessions of this node.
type Local interface {
	// Deliver has a request performed here, or refuses it with [port.ErrMoved] or
	// [port.ErrNoWorkspace]. With anywhere, it does not need the session's directory.
	Deliver(ctx context.Context, e op.Envelope, anywhere bool) (op.Reply, error)
	// Enqueue hands a request to its session, and does not wait for the reply.
	Enqueue(e op.Envelope)
}

// New returns the way to every session. Wakes that are under way end with life.
func New(life context.Context, router port.Router, local Local) op.Sessions {
	return &sessions{life: life, router: router, local: local}
}

type sessions struct {
	life   context.Context
	router port.Router
	local  Local
}

func (s *sessions) Send(ctx context.Context, e op.Envelope) (op.Reply, error) {
	c := &call{local: s.local, envelope: e}
	if err := s.router.Route(ctx, c); err != nil {
		return nil, err
	}
	return c.reply, c.err
}

func (s *sessions) Wake(id string, w op.Wake) {
	s.router.Post(s.life, &call{local: s.local, envelope: op.Envelope{Session: id, Request: w}})
}

// call is a [port.SessionCall].
type call struct {
	local    Local
	envelope op.Envelope

	reply op.Reply
	err   error
}

func (c *call) Session() string { return c.envelope.Session }

func (c *call) Idempotency() port.Idempotency {
	switch request := c.envelope.Request.(type) {
	case op.Read:
		return port.Repeatable
	case op.Wake:
		if request.Anywhere {
			return port.Repeatable
		}
		return port.RepeatableInWorkspace
	}
	return port.AtMostOnce
}

func (c *call) Perform(ctx context.Context, anywhere bool) error {
	reply, err := c.local.Deliver(ctx, c.envelope, anywhere)
	if port.IsRefusal(err) {
		return err
	}
	c.reply, c.err = reply, err
	return nil
}

func (c *call) Enqueue() { c.local.Enqueue(c.envelope) }

func (c *call) Encode() (port.Operation, error) {
	name, err := op.Name(c.envelope.Request)
	if err != nil {
		return port.Operation{}, err
	}
	body, err := op.EncodeRequest(c.envelope.Request)
	return port.Operation{Name: name, Caller: c.envelope.Caller, Body: body}, err
}

func (c *call) Decode(result port.Result) (err error) {
	if result.Error != nil {
		c.err = &op.RemoteError{Message: result.Error.Message, Kinds: result.Error.Kinds}
		return nil
	}
	c.reply, err = op.DecodeReply(c.envelope.Request, result.Body)
	return err
}
