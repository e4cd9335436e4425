package upkeep

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

type transferable bool

func (t transferable) Transferable() bool { return bool(t) }

func overloadedGate(inCluster bool) *Gate {
	g := NewGate(time.Second, transferable(inCluster), zap.NewNop())
	g.Lag.Observe(time.Now(), time.Minute)
	return g
}

// send sends a request for the session, and returns once it has been answered or is held.
func send(t *testing.T, g *Gate, id string, request op.Request, deliver Deliver) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := g.Send(t.Context(), op.Envelope{Session: id, Request: request}, deliver)
		result <- err
	}()
	synctest.Wait()
	return result
}

func accept(context.Context, op.Envelope) (op.Reply, error) { return op.Done{}, nil }

func TestAnOverloadHoldsOnlyPromptsThatStartNewWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := overloadedGate(false)
		for _, request := range []op.Request{op.Interrupt{}, op.Read{}, op.Prompt{}} {
			if len(send(t, g, "ses_a", request, accept)) == 0 {
				t.Errorf("a %T was held", request)
			}
		}
		a := send(t, g, "ses_a", op.Prompt{Gated: true}, accept)
		b := send(t, g, "ses_b", op.Prompt{Gated: true}, accept)
		if len(a)+len(b) > 0 {
			t.Fatal("a new prompt was not held")
		}

		found := g.TurnAway("ses_a")
		if err := <-a; !found || !errors.Is(err, op.ErrNotAdmitted) {
			t.Errorf("TurnAway reported %v, and the prompt got %v", found, err)
		}
		g.Lag.Open()
		if err := <-b; err != nil {
			t.Errorf("another session's prompt got %v", err)
		}
	})
}

func TestAHeldPromptDoesNotFollowItsSessionToAnotherNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := overloadedGate(true)
		var refusal error
		deliver := func(context.Context, op.Envelope) (op.Reply, error) { return op.Done{}, refusal }

		held := send(t, g, "ses_a", op.Prompt{Gated: true}, deliver)
		refusal = port.ErrMoved
		// One that comes after the move is not held here, so the router can take it to the owner.
		if err := <-send(t, g, "ses_a", op.Prompt{Gated: true}, deliver); !errors.Is(err, port.ErrMoved) {
			t.Errorf("a later prompt got %v", err)
		}
		g.Lag.Open()
		if err := <-held; errors.Is(err, port.ErrMoved) || !errors.Is(err, session.ErrUnavailable) {
			t.Errorf("the held prompt got %v", err)
		}
	})
}
