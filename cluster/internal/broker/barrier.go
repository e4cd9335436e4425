package broker

import (
	"context"
	"fmt"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// sweepEvery is how many of a node's barriers pass until one replaces all those
// before it. Unlike an expiry time this never removes a log's last message, so
// a follower always has something to arrive at.
const sweepEvery = 64

// barriers lets callers share appends, with one in flight at a time.
type barriers struct {
	mu      sync.Mutex
	next    *round // Not yet sent, so a caller may still join it.
	sending bool
	sent    int
}

type round struct {
	done chan struct{}
	ack  acknowledgement
	err  error
}

// Barrier returns a sequence beyond every append that was acknowledged before
// the call. It retries until ctx ends.
func (l *Log) Barrier(ctx context.Context) (seq uint64, err error) {
	known := l.Position()
	for failures := 0; ; failures++ {
		r := l.joinRound()
		select {
		case <-r.done:
		case <-ctx.Done():
			return 0, fmt.Errorf("reach the leader of %s: %w", l.stream, ctx.Err())
		}
		if r.err == nil {
			return r.ack.beyond(known)
		}
		if err := l.broker.pause(ctx, failures, r.err); err != nil {
			return 0, fmt.Errorf("reach the leader of %s: %w", l.stream, err)
		}
	}
}

func (l *Log) joinRound() *round {
	b := &l.barriers
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = &round{done: make(chan struct{})}
	}
	if !b.sending {
		b.sending = true
		go l.sendRounds()
	}
	return b.next
}

func (l *Log) sendRounds() {
	b := &l.barriers
	for {
		b.mu.Lock()
		r := b.next
		b.next = nil
		b.sending = r != nil
		b.mu.Unlock()
		if r == nil {
			return
		}
		m := nats.NewMsg(l.prefix + barrierToken)
		b.sent++
		if b.sent%sweepEvery == 0 {
			m.Header.Set(server.JSMsgRollup, server.JSMsgRollupSubject)
		}
		r.err = l.broker.ask(l.broker.life, m, &r.ack)
		close(r.done)
	}
}
