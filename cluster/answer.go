package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// answers remembers the requests of other nodes, so that none is performed twice.
type answers struct {
	mu    sync.Mutex
	known map[callID]*answer
	// server is what [node.Serve] was given.
	server port.PeerHandler
}

type callID struct {
	from string
	id   uint64
}

// answer is that to a request. It has no reply before it is done, or after thanks.
type answer struct {
	done  time.Time
	reply *envelope
}

func (n *node) Serve(server port.PeerHandler) {
	n.answers.mu.Lock()
	defer n.answers.mu.Unlock()
	n.answers.server = server
}

// attend takes a caller's message.
func (n *node) attend(e envelope) {
	if r := n.respond(e); r != nil {
		n.send(e.From, *r)
	}
}

func (n *node) respond(e envelope) *envelope {
	n.answers.mu.Lock()
	defer n.answers.mu.Unlock()
	id := callID{e.From, e.ID}
	a := n.answers.known[id]
	switch {
	case a == nil && e.Kind == request:
		n.answers.known[id] = &answer{}
		go n.perform(id, e)
	case a == nil && e.Kind == probe:
		return &envelope{Kind: unknown, ID: e.ID}
	case a == nil:
	case e.Kind == thanks:
		a.reply = nil
	case a.done.IsZero():
		return &envelope{Kind: working, ID: e.ID}
	default:
		return a.reply
	}
	return nil
}

func (n *node) perform(id callID, e envelope) {
	r := envelope{Kind: reply, ID: e.ID}
	var err error
	if n.clock().Sub(time.UnixMilli(e.Stamp)) > n.config.Lease {
		err = refuse(e)
	} else {
		r.body, err = n.answer(n.life, e)
	}
	if err != nil {
		r.Error, r.Refusal = err.Error(), 1+slices.IndexFunc(refusals, func(known error) bool { return errors.Is(err, known) })
	}
	if e.Service == sessionService {
		m, _ := n.mark(e.Session) // A node that cannot read it has served nothing.
		r.Position = m.Last.Seq
	}
	n.answers.mu.Lock()
	if e.Manner == port.AtMostOnce {
		n.answers.known[id] = &answer{time.Now(), &r}
	} else {
		delete(n.answers.known, id)
	}
	n.answers.mu.Unlock()
	n.send(e.From, r)
}

// refuse turns away a request that is not for this node as it is now. If this is
// not its first copy, an earlier tenure may have performed it.
func refuse(e envelope) error {
	if e.Again {
		return errNoAnswer
	}
	return port.ErrMoved
}

// answer carries out a request of this node's or another's.
func (n *node) answer(ctx context.Context, e envelope) ([]byte, error) {
	if own := n.lease.tenure(); own == 0 || e.To != own {
		return nil, refuse(e)
	}
	switch e.Service {
	case sessionService:
		return n.performSession(ctx, e)
	case drainService:
		return nil, n.drainSelf(string(e.body))
	case drainStatusService:
		return n.describeDrain()
	case serverService:
		n.answers.mu.Lock()
		server := n.answers.server
		n.answers.mu.Unlock()
		if server != nil {
			var reply bytes.Buffer
			err := server(ctx, e.body, &reply)
			return reply.Bytes(), err
		}
	}
	return nil, fmt.Errorf("this node offers no service %q", e.Service)
}

// forgetAnswers drops those whose requests would be refused for their age by now.
func (n *node) forgetAnswers() {
	for await.Sleep(n.life, n.config.Lease) {
		n.answers.mu.Lock()
		maps.DeleteFunc(n.answers.known, func(_ callID, a *answer) bool {
			return !a.done.IsZero() && time.Since(a.done) > 2*n.config.Lease
		})
		n.answers.mu.Unlock()
	}
}
