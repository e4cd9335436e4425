package uplink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/relay/wire"
)

var errDown = errors.New("the connection to the relay is down")

// connection is one socket to the relay.
type connection struct {
	socket *websocket.Conn
	// ended is closed once no more frames are read.
	ended chan struct{}
	// unacked has a channel for each heartbeat, in order, to close on its ack.
	unacked chan chan struct{}
}

func (c *connection) write(frame []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), wire.SilenceTimeout)
	defer cancel()
	if err := c.socket.Write(ctx, websocket.MessageText, frame); err != nil {
		_ = c.socket.CloseNow() // The read loop then fails, and reports the cause.
		return errDown
	}
	return nil
}

// link sends events and responses over the current connection, and buffers them while there is
// none.
type link struct {
	// writing keeps frames in order, and makes senders wait while the relay is slow.
	writing sync.Mutex
	backlog [][]byte

	mu      sync.Mutex
	current *connection
	// opened is closed, and replaced, when a connection becomes current.
	opened chan struct{}
}

// send writes a frame, or buffers it for the next connection. A full buffer drops its oldest
// frame. send reports false if the frame is too large for the relay.
func (l *link) send(f wire.Frame) bool {
	frame := wire.JSON(f)
	if len(frame) > wire.MaxFrameBytes {
		return false
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if len(l.backlog) == wire.MaxBufferedFrames {
		l.backlog = slices.Delete(l.backlog, 0, 1)
	}
	l.backlog = append(l.backlog, frame)
	l.flush()
	return true
}

func (l *link) flush() {
	c, _ := l.connection()
	if c == nil {
		return
	}
	for len(l.backlog) > 0 {
		if err := c.write(l.backlog[0]); err != nil {
			return // The frame stays for the next connection.
		}
		l.backlog = slices.Delete(l.backlog, 0, 1)
	}
}

// use makes c the current connection, or none if it is nil.
func (l *link) use(c *connection) {
	l.mu.Lock()
	l.current = c
	if c != nil {
		close(l.opened)
		l.opened = make(chan struct{})
	}
	l.mu.Unlock()
	l.writing.Lock()
	defer l.writing.Unlock()
	l.flush()
}

// connection returns the current connection, or nil, and a channel that is closed when the
// next one opens.
func (l *link) connection() (*connection, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current, l.opened
}

// stayConnected reconnects until ctx ends or the relay closes with a final code.
func (u *uplink) stayConnected(ctx context.Context) error {
	id := uuid.NewString()
	for failures := 1; ; failures++ {
		socket, err := u.relay.dial(ctx, id)
		if err == nil {
			u.Logger.Info("connected to the relay", zap.String("relay", u.URL), zap.String("connectionId", id))
			err = u.serve(ctx, socket)
			failures = 1
		}
		if ctx.Err() != nil {
			break
		}
		if wire.Final(int(websocket.CloseStatus(err))) {
			return fmt.Errorf("the relay has turned this host away: %w", u.relay.scrub(err))
		}
		delay := u.Timing.Redial.Delay(failures)
		u.Logger.Warn("no connection to the relay", zap.Error(u.relay.scrub(err)), zap.Duration("redial", delay))
		if !await.Sleep(ctx, delay) {
			break
		}
	}
	return nil //nolint:nilerr // The end of ctx is no failure.
}

// serve reads frames from a connection until it ends, and returns why it did.
func (u *uplink) serve(ctx context.Context, socket *websocket.Conn) error {
	c := &connection{socket: socket, ended: make(chan struct{}), unacked: make(chan chan struct{}, maxUnacked)}
	life, end := context.WithCancel(ctx)
	silence := time.NewTimer(u.Timing.Silence)
	var helpers sync.WaitGroup
	helpers.Go(func() { u.sendHeartbeats(life, c) })
	helpers.Go(func() {
		// A close handshake also makes sure that the last response has gone out.
		select {
		case <-silence.C:
			_ = socket.Close(wire.CloseActivityTimeout, wire.ReasonActivityTimeout)
		case <-ctx.Done():
			_ = socket.Close(websocket.StatusNormalClosure, "host stopped")
		case <-c.ended:
			_ = socket.CloseNow()
		}
	})
	defer func() {
		close(c.ended)
		end()
		helpers.Wait()
		u.link.use(nil)
	}()
	for {
		_, text, err := socket.Read(context.WithoutCancel(ctx))
		if err != nil {
			return err
		}
		silence.Reset(u.Timing.Silence)
		f, err := wire.Decode(text)
		if err != nil {
			u.Logger.Debug("dropped an invalid frame from the relay", zap.Error(err))
			continue
		}
		if ctx.Err() == nil {
			u.receive(ctx, c, f)
		}
	}
}

func (u *uplink) receive(ctx context.Context, c *connection, f wire.Frame) {
	switch f.Type {
	case wire.TypeHeartbeatAck:
		select {
		case acked := <-c.unacked:
			close(acked)
		default:
		}
	case wire.TypeSubscribe:
		u.feed.subscribe(f.SessionID)
		u.heartbeats.changed.Raise() // The session may not be among the claimed.
	case wire.TypeUnsubscribe:
		u.feed.unsubscribe(f.SessionID)
	case wire.TypeCommand:
		u.dispatch(ctx, f)
	case wire.TypeSystem:
		if f.Event == wire.SessionRenamed {
			u.adopt(ctx, f.Data)
		}
	}
}
