package actors

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// gateway is a cluster, and a node of it, whose sessions are all another host's.
type gateway struct {
	port.Node
	owner *Host
}

func (g gateway) Open(port.Site) (port.Node, error) { return g, nil }

func (g gateway) Ask(ctx context.Context, id string, request []byte, _ port.Manner) ([]byte, error) {
	return (&member{host: g.owner}).Perform(ctx, id, request, false)
}

func (gateway) ID() string   { return "gateway" }
func (gateway) Start()       {}
func (gateway) Ready() error { return nil }
func (gateway) Retire()      {}
func (gateway) Close() error { return nil }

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
		h.load.gate.Observe(time.Now(), time.Minute)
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

	w.load.gate.Open()
	must(t, errOf(one.Prompt(w.ctx, c.id, Prompt{Text: "next"})))
	c.wait().wantTranscript("user: next", "assistant: done", "idle: succeeded")
}
