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

	// mu is held from a look at the sessions until its heartbeat is written, so
	// that no heartbeat follows a newer one.
	mu        sync.Mutex
	last      []wire.Session
	checkouts checkouts
}

// sendHeartbeats opens c with a heartbeat, and then sends one at each interval and
// after each change.
func (u *uplink) sendHeartbeats(ctx context.Context, c *connection) {
	beat := func(always bool) {
		if _, err := u.beat(ctx, c, "", always); err != nil && ctx.Err() == nil && !errors.Is(err, errDown) {
			u.Logger.Warn("cannot list the sessions for the relay", zap.Error(err))
		}
	}
	beat(true)
	u.feed.resubscribe() // What was written to the last connection may be lost.
	u.link.use(c)
	u.titles.due.Raise()
	interval := time.NewTicker(u.timing.heartbeat)
	defer interval.Stop()
	for await.Sleep(ctx, u.timing.gap) {
		select {
		case <-interval.C:
			beat(true)
		case <-u.heartbeats.changed:
			beat(false)
		case <-ctx.Done():
		}
	}
}

// beat sends a heartbeat, always or only if the claims have changed. It returns a
// channel that its ack closes.
func (u *uplink) beat(ctx context.Context, c *connection, focus string, always bool) (<-chan struct{}, error) {
	p := &u.heartbeats
	p.mu.Lock()
	defer p.mu.Unlock()
	sessions, err := u.claims(ctx, focus)
	if err != nil || !always && slices.Equal(sessions, p.last) {
		return nil, err
	}
	acked := make(chan struct{})
	select {
	case c.unacked <- acked:
	default:
		_ = c.socket.CloseNow()
		return nil, errDown
	}
	p.last = sessions
	name, _ := os.Hostname() // A host may go without a name.
	return acked, c.write(wire.JSON(wire.Frame{
		Type: wire.TypeHeartbeat, Sessions: sessions, ProtocolVersion: "1", Capabilities: &wire.Capabilities{},
		Instance: &wire.Instance{
			Name: wire.Clip(name, wire.MaxInstanceName), ProjectName: wire.Clip(filepath.Base(u.Directory), wire.MaxProjectName),
			Version: wire.Clip(u.Version, wire.MaxInstanceVersion),
		},
	}))
}

// announce returns once the relay has acknowledged a new heartbeat, on this
// connection or a later one. That heartbeat has the session focus, if one is
// named, as it stands now.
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
