package managed

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

const (
	// The disk is short once the room above limits.min_free_bytes is less than that limit, or than maxMargin.
	maxMargin = 1 << 30
	// shortIdle takes the place of workspaces.idle while the disk is short, and urgentIdle
	// while it is full or a checkout needs the room.
	shortIdle  = time.Minute
	urgentIdle = 2 * time.Second
	// roomPoll is how often the free space is read while a checkout is made.
	roomPoll = 50 * time.Millisecond
)

var errNoRoom = fmt.Errorf("%w: the data folder's disk has no room for a checkout (limits.min_free_bytes)", session.ErrUnavailable)

// hasRoom reports whether margin bytes can be written, or the file system does not tell.
func (m *Manager) hasRoom(margin int) bool {
	free, err := m.o.FreeBytes()
	return err != nil || free >= uint64(m.o.Config.Limits.MinFreeBytes+margin)
}

func (m *Manager) isShort() bool { return !m.hasRoom(min(m.o.Config.Limits.MinFreeBytes, maxMargin)) }

func (m *Manager) checkRoom() error {
	if !m.hasRoom(0) {
		return errNoRoom
	}
	return nil
}

// idleTime returns how long a checkout may be unused now, or 0 for any time.
func (m *Manager) idleTime() time.Duration {
	idle := m.o.Config.Workspaces.Idle
	if !m.isShort() {
		return idle
	}
	limit := shortIdle
	if m.building.Load() > 0 || !m.hasRoom(0) {
		limit = urgentIdle
	}
	return min(cmp.Or(idle, limit), limit)
}

// makeRoom takes unused checkouts off a disk that is short, the longest unused first.
func (m *Manager) makeRoom(ctx context.Context) error {
	if !m.isShort() {
		return nil
	}
	for _, id := range m.copies() {
		m.tend(ctx, id, func(ctx context.Context, w *slot) error { return m.evict(ctx, w, urgentIdle) })
		if !m.isShort() {
			break
		}
	}
	return m.checkRoom()
}

// build runs the making of a checkout, and ends it if that is forbidden or the disk gets too
// full. Neither git nor a setup command says beforehand how much it will write.
func (m *Manager) build(ctx context.Context, w *slot, work func(context.Context) error) error {
	m.building.Add(1)
	defer m.building.Add(-1)
	ctx, cancel := context.WithCancelCause(ctx)
	m.mu.Lock()
	w.stopBuild = cancel
	if len(w.refusals) > 0 {
		cancel(w.refusals[0])
	}
	m.mu.Unlock()

	var watcher sync.WaitGroup
	watcher.Go(func() {
		for await.Sleep(ctx, roomPoll) {
			if m.isShort() {
				m.Wake()
			}
			if err := m.checkRoom(); err != nil {
				cancel(err)
			}
		}
	})
	defer watcher.Wait()
	defer cancel(nil)
	return causeOf(ctx, work(ctx))
}
