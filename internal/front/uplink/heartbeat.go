package uplink

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/relay/wire"
)

// maxUnacked bounds the heartbeats that await their acks. One more ends the connection.
const maxUnacked = 256

// heartbeats is the state of the heartbeats.
type heartbeats struct {
	// changed is raised when the claims may have changed.
	changed await.Flag

	// mu is held from reading the sessions until their heartbeat is written, so
	// that heartbeats go out in order.
	mu        sync.Mutex
	last      []wire.Session
	checkouts checkouts
}

// sendHeartbeats opens c with a heartbeat, and then sends one at each interval and
// after each change.
func (u *uplink) sendHeartbeats(ctx context.Context, c *connection) {
	beat := func(always bool) {
		_, err := u.beat(ctx, c, "", always)
		if err != nil && ctx.Err() == nil && !errors.Is(err, errDown) {
			u.Logger.Warn("cannot list the sessions for the relay", zap.Error(err))
		}
	}
	beat(true)
	u.feed.resubscribe() // What was written to the last connection may be lost.
	u.link.use(c)
	u.titles.due.Raise()
	interval := time.NewTicker(u.Timing.Heartbeat)
	defer interval.Stop()
	for await.Sleep(ctx, u.Timing.HeartbeatGap) {
		select {
		case <-interval.C:
			beat(true)
		case <-u.heartbeats.changed:
			beat(false)
		case <-ctx.Done():
		}
	}
}

// beat sends a heartbeat, and returns a channel that is closed when the relay acknowledges it.
// Unless always is set, it sends nothing if the claims have not changed.
func (u *uplink) beat(ctx context.Context, c *connection, focus string, always bool) (<-chan struct{}, error) {
	p := &u.heartbeats
	p.mu.Lock()
	defer p.mu.Unlock()
	sessions, err := u.claims(ctx, focus)
	if err != nil {
		return nil, err
	}
	if !always && slices.Equal(sessions, p.last) {
		return nil, nil
	}
	acked := make(chan struct{})
	select {
	case c.unacked <- acked:
	default:
		_ = c.socket.CloseNow()
		return nil, errDown
	}
	p.last = sessions
	name, _ := os.Hostname() // The name is optional.
	return acked, c.write(wire.JSON(wire.Frame{
		Type:            wire.TypeHeartbeat,
		Sessions:        sessions,
		ProtocolVersion: "1",
		Capabilities:    &wire.Capabilities{},
		Instance: &wire.Instance{
			Name:        wire.Clip(name, wire.MaxInstanceName),
			ProjectName: wire.Clip(filepath.Base(u.Directory), wire.MaxProjectName),
			Version:     wire.Clip(u.Version, wire.MaxInstanceVersion),
		},
	}))
}

// announce returns once the relay has acknowledged a new heartbeat, on this connection or a
// later one. If focus names a session, that heartbeat has its current state.
func (u *uplink) announce(ctx context.Context, focus string) error {
	for {
		c, opened := u.link.connection()
		if c != nil {
			acked, err := u.beat(ctx, c, focus, true)
			if err != nil && !errors.Is(err, errDown) {
				return err
			}
			select {
			case <-acked:
				return nil
			case <-c.ended:
			case <-ctx.Done():
			}
		}
		select {
		case <-opened:
		case <-ctx.Done():
			return errDown
		}
	}
}
