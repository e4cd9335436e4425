package dispatch

import (
	"context"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/port"
)

// Receiver performs the operations that other nodes send. It is a [port.Sessions].
type Receiver struct {
	Local Local
	// Memory bounds the bytes of all operations that are decoded and not yet answered.
	Memory *inflight.Budget
}

// Perform decodes an operation, has it performed here, and encodes its outcome.
func (r Receiver) Perform(ctx context.Context, session string, o port.Operation, anywhere bool) (port.Result, error) {
	claim, err := r.claimMemory(ctx, o)
	if err != nil {
		return failure(err), nil
	}
	defer claim.Release()
	request, err := op.DecodeRequest(o.Name, o.Body)
	if err != nil {
		return port.Result{}, err
	}
	reply, err := r.Local.Deliver(ctx, op.Envelope{Session: session, Caller: o.Caller, Request: request}, anywhere)
	switch {
	case ctx.Err() != nil:
		return port.Result{}, ctx.Err()
	case port.IsRefusal(err):
		return port.Result{}, err
	case err != nil:
		return failure(err), nil
	}
	body, err := op.EncodeReply(reply)
	return port.Result{Body: body}, err
}

var promptName, _ = op.Name(op.Prompt{}) // It has one.

// claimMemory refuses a prompt that does not fit. Any other operation waits for room,
// because refusing one part of an import would undo the parts before it.
func (r Receiver) claimMemory(ctx context.Context, o port.Operation) (*inflight.Claim, error) {
	size := int64(len(o.Body))
	if o.Name == promptName {
		return r.Memory.Claim(ctx, inflight.Forwarded, size)
	}
	return r.Memory.Await(ctx, inflight.Forwarded, size)
}

func failure(err error) port.Result {
	remote := op.EncodeError(err)
	return port.Result{Error: &port.ResultError{Message: remote.Message, Kinds: remote.Kinds}}
}
