package broker

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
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
	server  *server.Server // Nil unless the node is a voter.
	conn    *nats.Conn
	refused chan error

	// life ends at Close, and with it everything in tasks.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup
}

// Start binds a voter's ports and begins to connect. It does not wait for peers.
func Start(o Options) (*Broker, error) {
	if err := o.validate(); err != nil {
		return nil, err
	}
	b := &Broker{options: o, logger: cmp.Or(o.Logger, zap.NewNop()), refused: make(chan error, 1)}
	var err error
	if o.isVoter() {
		if b.server, err = startServer(o, b.logger); err != nil {
			return nil, err
		}
	}
	if b.conn, err = b.connect(); err != nil {
		if b.server != nil {
			b.server.Shutdown()
		}
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	b.life, b.end = context.WithCancel(context.Background())
	if o.URL == "" {
		b.tasks.Go(b.watchRefusals)
	}
	return b, nil
}

// Refused delivers one error if most voters refuse this node, for its secret or
// for its peer list.
func (b *Broker) Refused() <-chan error { return b.refused }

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
func (b *Broker) Close(ctx context.Context) error {
	b.end()
	b.conn.Close()
	b.tasks.Wait()
	if b.server != nil {
		stopServer(ctx, b.server)
	}
	return nil
}

// Pauses between tries double from minPause to maxPause.
const (
	minPause = 2 * time.Millisecond
	maxPause = 100 * time.Millisecond
)

// pause waits before the next try. If there is to be none it says why, along
// with the cause of the last failure.
func (b *Broker) pause(ctx context.Context, failures int, cause error) error {
	select {
	case <-time.After(doubled(minPause, failures, maxPause)):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w (last try: %s)", ctx.Err(), cause.Error())
	case <-b.life.Done():
		return errClosed
	}
}

func doubled(d time.Duration, times int, limit time.Duration) time.Duration {
	return min(d<<min(times, 16), limit)
}
