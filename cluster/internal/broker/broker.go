package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

const (
	broadcastSubject = "troupe.broadcast"

	// What a subscriber has not taken yet is dropped beyond these.
	maxPendingMessages = 16 << 10
	maxPendingBytes    = 32 << 20
)

// A Broker is one node's access to the log. It is safe for concurrent use.
type Broker struct {
	options Options
	logger  *zap.Logger
	repeats repeatFilter
	failed  chan error
	// voter is nil on a node that holds no replica.
	voter *voter
	// service is the connection on which a voter answers for its replica.
	service *nats.Conn

	conn      *nats.Conn
	replies   replyTable
	fetchTime atomic.Int64 // The longest recent fetch, as a Duration that decays.

	// life ends at Close, and with it everything in tasks.
	life    context.Context
	end     context.CancelFunc
	tasks   sync.WaitGroup
	closing sync.Once
}

// Start checks and loads a voter's replica, binds its ports, and begins to
// connect. It does not wait for peers.
func Start(o Options) (*Broker, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	b := &Broker{options: o, logger: cmp.Or(o.Logger, zap.NewNop()), failed: make(chan error, 1)}
	b.replies.prefix = nats.NewInbox() + "."
	b.replies.calls = map[string]chan *nats.Msg{}
	if o.isVoter() {
		voter, err := startVoter(o, b.logger)
		if err != nil {
			return nil, err
		}
		b.voter = voter
	}
	b.life, b.end = context.WithCancel(context.Background())
	if err := b.openConnections(); err != nil {
		return nil, errors.Join(fmt.Errorf("connect to NATS: %w", err), b.Close(context.Background()))
	}
	if o.URL == "" {
		b.tasks.Go(b.watchRefusals)
	}
	return b, nil
}

// openConnections connects the node, and has a voter begin to serve and repair its replica.
func (b *Broker) openConnections() (err error) {
	b.conn, err = b.connect()
	if err != nil {
		return err
	}
	if _, err := b.subscribe(b.replies.prefix+"*", b.replies.deliver); err != nil {
		return err
	}
	if b.voter == nil {
		return nil
	}
	b.service, err = b.connect()
	if err != nil {
		return err
	}
	rp := newRepairer(b)
	b.tasks.Go(rp.run)
	return rp.serve(b.service)
}

// Failed delivers one error if this node cannot go on: most voters refuse it, for its
// secret or for its peer list, or it cannot keep its replica.
func (b *Broker) Failed() <-chan error { return b.failed }

func (b *Broker) fail(err error) {
	select {
	case b.failed <- err:
	default:
	}
}

// Broadcast sends data to all other nodes. They get it in order or not at all.
func (b *Broker) Broadcast(data []byte) {
	if err := b.conn.Publish(broadcastSubject, data); err != nil && b.conn.IsConnected() {
		b.warn("cannot broadcast", err)
	}
}

// Listen calls f with each broadcast, one at a time. A last call may still be
// under way when stop returns.
func (b *Broker) Listen(f func(data []byte)) (stop func(), err error) {
	return b.subscribe(broadcastSubject, func(m *nats.Msg) { f(m.Data) })
}

func (b *Broker) subscribe(subject string, f nats.MsgHandler) (stop func(), err error) {
	sub, err := b.conn.Subscribe(subject, f)
	if err == nil {
		err = sub.SetPendingLimits(maxPendingMessages, maxPendingBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("subscribe to %s: %w", subject, err)
	}
	return func() { _ = sub.Unsubscribe() }, nil
}

// Close fails the calls under way, hands what this node leads to other voters,
// and stops. The end of ctx cuts only the handover short.
func (b *Broker) Close(ctx context.Context) (err error) {
	b.closing.Do(func() {
		b.end()
		b.conn.Close()
		b.service.Close()
		b.tasks.Wait()
		if b.voter != nil {
			err = errors.Join(b.voter.stop(ctx), b.voter.replica.lock.Close())
		}
	})
	return err
}
