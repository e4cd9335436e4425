package actors

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/dispatch"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// gateway is a cluster whose sessions are all another host's.
type gateway struct {
	port.Router
	owner *Host
}

func (g gateway) Open(host port.Host) (port.Node, error) {
	node := port.Single(host.Single, func([]session.Event, bool) {})
	node.Router = gateway{node.Router, g.owner}
	return node, nil
}

func (g gateway) Route(ctx context.Context, call port.SessionCall) error {
	operation, err := call.Encode()
	if err != nil {
		return err
	}
	receiver := dispatch.Receiver{Local: g.owner.parts.Supervisor, Memory: g.owner.parts.BytesInFlight}
	result, err := receiver.Perform(ctx, call.Session(), operation, false)
	if err != nil {
		return err
	}
	return call.Decode(result)
}

// otherNode returns a host that passes its requests on to the world's.
func (w *world) otherNode() *Host {
	h, err := Open(Options{DataDir: w.t.TempDir(), Config: "{}", Passive: true, Cluster: gateway{owner: w.Host}})
	must(w.t, err)
	w.t.Cleanup(func() { must(w.t, h.Close(context.Background())) })
	return h
}

func TestAnInterruptThroughAnyNodeReachesAHeldPrompt(t *testing.T) {
	w := start(t, nil, configured(`"limits":{"max_lag":0}`))
	c, one, other := w.chat(), w.otherNode(), w.otherNode()
	for _, h := range []*Host{w.Host, one, other} {
		h.parts.Gate.Lag.Observe(time.Now(), time.Minute)
	}
	prompted := inBackground(func() error { return errOf(one.Prompt(w.ctx, c.id, Prompt{Text: "held"})) })
	w.eventually("the prompt to be held", func() bool {
		interrupted, err := other.Interrupt(w.ctx, c.id, Interrupt{})
		must(t, err)
		return interrupted
	})
	if err := prompted(); !errors.Is(err, session.ErrConflict) {
		t.Fatalf("the prompt got %v", err)
	}
	equal(t, len(c.log()), 1)

	w.parts.Gate.Lag.Open()
	must(t, errOf(one.Prompt(w.ctx, c.id, Prompt{Text: "next"})))
	c.wait().wantTranscript("user: next", "assistant: done", "idle: succeeded")
}
