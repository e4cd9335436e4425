package actors

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
)

// wireRequest and wireReply are an operation on its way to another node, and back.
type (
	wireRequest struct {
		Caller identity.Caller
		Body   json.RawMessage
	}
	wireReply struct {
		Body  json.RawMessage `json:",omitempty"`
		Error *op.RemoteError `json:",omitempty"`
	}
)

// askOwner performs a request on whichever node owns the session.
func askOwner(ctx context.Context, node port.Node, e op.Envelope) (op.Reply, error) {
	manner := port.Write
	switch request := e.Request.(type) {
	case op.Read:
		manner = port.Read
	case op.Wake:
		manner = port.Wake
		if request.Anywhere {
			manner = port.Read
		}
	}
	name, err := op.Name(e.Request)
	if err != nil {
		return nil, err
	}
	body, err := op.EncodeRequest(e.Request)
	if err != nil {
		return nil, err
	}
	text, err := codec.Marshal(wireRequest{e.Caller, body})
	if err != nil {
		return nil, err
	}
	text, err = node.Ask(ctx, e.Session, slices.Concat([]byte(name+" "), text), manner)
	if err != nil {
		return nil, err
	}
	var reply wireReply
	if err := json.Unmarshal(text, &reply); err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, reply.Error
	}
	return op.DecodeReply(e.Request, reply.Body)
}

func (m *member) Perform(ctx context.Context, id string, text []byte, anywhere bool) ([]byte, error) {
	claim, err := m.claimRoom(ctx, text)
	if err != nil {
		return codec.Marshal(wireReply{Error: op.EncodeError(err)})
	}
	defer claim.Release()
	name, text, _ := bytes.Cut(text, []byte{' '})
	var sent wireRequest
	if err := json.Unmarshal(text, &sent); err != nil {
		return nil, err
	}
	decoded, err := op.DecodeRequest(string(name), sent.Body)
	if err != nil {
		return nil, err
	}
	reply, err := m.host.deliverThroughGate(ctx, &request{session: id, caller: sent.Caller, op: decoded, anywhere: anywhere})
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case refused(err):
		return nil, err
	case err != nil:
		return codec.Marshal(wireReply{Error: op.EncodeError(err)})
	}
	body, err := op.EncodeReply(reply)
	if err != nil {
		return nil, err
	}
	return codec.Marshal(wireReply{Body: body})
}

// claimRoom claims memory for an operation before it is decoded.
func (m *member) claimRoom(ctx context.Context, text []byte) (*inflight.Claim, error) {
	budget, size := m.host.bytesInFlight, int64(len(text))
	if bytes.HasPrefix(text, []byte("prompt ")) {
		return budget.Claim(ctx, inflight.Forwarded, size)
	}
	// To refuse a part of an import would undo the parts before it.
	return budget.Await(ctx, inflight.Forwarded, size)
}
