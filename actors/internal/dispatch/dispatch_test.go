package dispatch

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
)

// owner answers every request in the same way, and notes the latest.
type owner struct {
	reply op.Reply
	err   error
	got   op.Envelope
}

func (o *owner) Deliver(_ context.Context, e op.Envelope, _ bool) (op.Reply, error) {
	o.got = e
	return o.reply, o.err
}

func (o *owner) Enqueue(e op.Envelope) { o.got = e }

// remoteRouter takes every call to another node.
type remoteRouter struct {
	port.Router
	owner *owner
}

func (r remoteRouter) Route(ctx context.Context, call port.SessionCall) error {
	operation, err := call.Encode()
	if err != nil {
		return err
	}
	receiver := Receiver{Local: r.owner, Memory: inflight.New(1 << 20)}
	result, err := receiver.Perform(ctx, call.Session(), operation, false)
	if err != nil {
		return err
	}
	return call.Decode(result)
}

func TestOnASingleNodeNothingIsEncoded(t *testing.T) {
	state := &lifecycle.State{}
	o := &owner{reply: op.View{State: state}}
	sessions := New(t.Context(), port.Single(nil, nil).Router, o)
	view, err := op.Ask(t.Context(), sessions, "ses_1", op.Read{})
	if err != nil || view.State != state {
		t.Errorf("got a state at %p, want the one at %p: %v", view.State, state, err)
	}
	o.err = errors.New("the very error")
	if _, err := op.Ask(t.Context(), sessions, "ses_1", op.Read{}); !errors.Is(err, o.err) {
		t.Errorf("got %v", err)
	}
}

func TestARequestItsCallerAndItsOutcomeCrossBetweenNodes(t *testing.T) {
	o := &owner{reply: op.Interrupted{Any: true}}
	sessions := New(t.Context(), remoteRouter{owner: o}, nil)
	sent := op.Envelope{Session: "ses_1", Caller: identity.Caller{Kind: identity.Viewer}, Request: op.Interrupt{All: true}}
	reply, err := sessions.Send(t.Context(), sent)
	if err != nil || !reflect.DeepEqual(o.got, sent) || !reflect.DeepEqual(reply, o.reply) {
		t.Errorf("the owner got %+v, and the caller %+v: %v", o.got, reply, err)
	}

	o.err = fmt.Errorf("%w: try later", session.ErrBusy)
	if _, err := sessions.Send(t.Context(), sent); !errors.Is(err, session.ErrBusy) || err.Error() != o.err.Error() {
		t.Errorf("got %v, want %v", err, o.err)
	}
}

func TestOnlyARefusalReachesTheRouter(t *testing.T) {
	for cause, refusal := range map[error]bool{port.ErrMoved: true, port.ErrNoWorkspace: true, session.ErrUnavailable: false} {
		o := &owner{err: cause}
		c := &call{local: o, envelope: op.Envelope{Request: op.Read{}}}
		for _, err := range []error{c.Perform(t.Context(), false), remoteRouter{owner: o}.Route(t.Context(), c)} {
			if errors.Is(err, cause) != refusal {
				t.Errorf("for %q the router got %v", cause, err)
			}
		}
	}
}

func TestOnlyReadsAndWakesMayBeRepeated(t *testing.T) {
	for _, test := range []struct {
		request op.Request
		want    port.Idempotency
	}{
		{op.Read{}, port.Repeatable},
		{op.Wake{Anywhere: true}, port.Repeatable},
		{op.Wake{}, port.RepeatableInWorkspace},
		{op.Prompt{}, port.AtMostOnce},
		{op.Interrupt{}, port.AtMostOnce},
	} {
		c := &call{envelope: op.Envelope{Request: test.request}}
		if got := c.Idempotency(); got != test.want {
			t.Errorf("%#v has the idempotency %d, want %d", test.request, got, test.want)
		}
	}
}
