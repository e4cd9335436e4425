package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/port"
)

// A call goes over a network that loses messages, and may take any time to answer:
//
//	caller            callee
//	request    ──▶    performs it, once
//	probe      ──▶    working, the reply again, or unknown: send the request again
//	           ◀──    reply
//	thanks     ──▶    forgets the reply
type kind int

const (
	request kind = iota + 1
	probe
	working
	unknown
	reply
	thanks
)

// What a call may be for.
const (
	sessionService     = "session"
	drainService       = "drain"
	drainStatusService = "drain-status"
	serverService      = "server"
)

const probeEvery = 250 * time.Millisecond

var errNoAnswer = errors.New("no answer came, and the request may or may not have taken effect")

// envelope is the head of a message between nodes.
type envelope struct {
	Kind kind   `json:"kind"`
	From string `json:"from"`
	ID   uint64 `json:"id"`

	// To is the tenure that a request is meant for. Another may not know that it
	// has been performed.
	To tenure `json:"to,omitempty"`
	// Stamp is the time of the callee's latest renewal, by which it knows a request
	// that has lain in the network for too long.
	Stamp    int64            `json:"stamp,omitempty"`
	Again    bool             `json:"again,omitempty"`
	Service  string           `json:"service,omitempty"`
	Session  string           `json:"session,omitempty"`
	Manner   port.Idempotency `json:"manner,omitempty"`
	Anywhere bool             `json:"anywhere,omitempty"`

	// Error is a reply's, and Refusal counts from 1 in refusals.
	Error   string `json:"error,omitempty"`
	Refusal int    `json:"refusal,omitempty"`
	// Position is the session's latest entry when the reply was made.
	Position uint64 `json:"position,omitempty"`

	body []byte
}

var refusals = []error{port.ErrMoved, port.ErrNoWorkspace, errNoAnswer}

// calls are those that wait for their replies.
type calls struct {
	mu      sync.Mutex
	last    uint64
	waiting map[uint64]*pending
}

type pending struct {
	signs chan kind
	reply chan envelope
}

// call has a node answer e, and returns once this one has applied all that the
// other had of the session.
func (n *node) call(ctx context.Context, to member, e envelope, body []byte) ([]byte, error) {
	e.Kind, e.From, e.To, e.Stamp, e.body = request, n.config.Addr, to.Tenure, to.Time, body
	if to.address == n.config.Addr {
		return n.answer(ctx, e)
	}
	r, err := n.exchange(ctx, to.address, e)
	if err != nil {
		return nil, err
	}
	if e.Service == sessionService {
		ctx, cancel := context.WithTimeout(ctx, writePatience)
		defer cancel()
		if err := n.partitionOf(e.Session).log.Await(ctx, r.Position); err != nil {
			return nil, fmt.Errorf("this node is behind the log: %w", err)
		}
	}
	switch {
	case r.Refusal > 0 && r.Refusal <= len(refusals):
		return nil, refusals[r.Refusal-1]
	case r.Error != "":
		return nil, fmt.Errorf("node %s: %s", to.address, r.Error)
	}
	return r.body, nil
}

func (n *node) exchange(ctx context.Context, address string, e envelope) (envelope, error) {
	p := &pending{make(chan kind, 1), make(chan envelope, 1)}
	n.calls.mu.Lock()
	n.calls.last++
	e.ID, n.calls.waiting[n.calls.last] = n.calls.last, p
	n.calls.mu.Unlock()
	defer func() {
		n.calls.mu.Lock()
		defer n.calls.mu.Unlock()
		delete(n.calls.waiting, e.ID)
	}()

	n.send(address, e)
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	// Probes are counted, not timed, so that a pause of this node is no silence of the other.
	for unanswered := 0; time.Duration(unanswered)*probeEvery < n.callSilence(); {
		select {
		case r := <-p.reply:
			if e.Manner == port.AtMostOnce {
				n.send(address, envelope{Kind: thanks, ID: e.ID})
			}
			return r, nil
		case sign := <-p.signs:
			if unanswered = 0; sign == unknown {
				e.Again = true // Its Stamp stays, so that the callee refuses what it may have forgotten.
				n.send(address, e)
			}
		case <-ticker.C:
			unanswered++
			n.send(address, envelope{Kind: probe, ID: e.ID})
		case <-ctx.Done():
			return envelope{}, ctx.Err()
		case <-n.life.Done():
			return envelope{}, errNoAnswer
		}
	}
	return envelope{}, fmt.Errorf("node %s: %w", address, errNoAnswer)
}

// callSilence is how long a callee may give no sign. It outlasts one failed dial,
// unless the quorum is gone and the callee probably with it.
func (n *node) callSilence() time.Duration {
	if n.Ready() != nil {
		return dialPatience
	}
	return 3 * dialPatience
}

func (n *node) send(address string, e envelope) {
	e.From = n.config.Addr
	n.grid.send(address, pack(e, e.body))
}

// receive takes all messages from other nodes, and never waits.
func (n *node) receive(data []byte) {
	var e envelope
	parts, err := unpack(data, &e, 1)
	if err != nil || !n.started.Load() {
		return
	}
	if e.body = parts[0]; e.Kind == request || e.Kind == probe || e.Kind == thanks {
		n.attend(e)
		return
	}
	n.calls.mu.Lock()
	defer n.calls.mu.Unlock()
	switch p := n.calls.waiting[e.ID]; {
	case p == nil:
	case e.Kind == reply && len(p.reply) == 0:
		p.reply <- e
	case e.Kind != reply && len(p.signs) == 0:
		p.signs <- e.Kind
	}
}

func (n *node) Forward(ctx context.Context, address string, body []byte) (io.ReadCloser, error) {
	answer, err := n.call(ctx, n.members.at(address), envelope{Service: serverService}, body)
	return io.NopCloser(bytes.NewReader(answer)), unavailable(err)
}

func (n *node) Others() (addresses []string) {
	for _, m := range n.members.where(func(m member) bool { return m.alive() && !m.silent() && m.address != n.config.Addr }) {
		addresses = append(addresses, m.address)
	}
	return addresses
}
