package managed

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

const (
	// shortMargin is how close the free space may get to limits.min_free_bytes before the disk is short.
	shortMargin = 256 << 20
	// roomPoll is how often the free space is read while a checkout is made.
	roomPoll = 50 * time.Millisecond
)

var errNoRoom = fmt.Errorf("%w: the data folder's disk has no room for a checkout (limits.min_free_bytes)", session.ErrUnavailable)

// hasRoom reports whether margin bytes can be written, or the file system does not tell.
func (m *Manager) hasRoom(margin int) bool {
	free, err := m.o.FreeBytes()
	return err != nil || free >= uint64(m.o.Config.Limits.MinFreeBytes+margin)
}

func (m *Manager) checkRoom() error {
	if !m.hasRoom(0) {
		return errNoRoom
	}
	return nil
}

// makeRoom takes unused checkouts off a disk that is short, the longest unused first.
func (m *Manager) makeRoom(ctx context.Context) error {
	if m.hasRoom(shortMargin) {
		return nil
	}
	for _, id := range m.copies() {
		m.tend(ctx, id, func(ctx context.Context, w *slot) error { return m.evict(ctx, w, shortIdle) })
		if m.hasRoom(shortMargin) {
			break
		}
	}
	return m.checkRoom()
}

// whileRoom runs work, and ends it if the disk gets too full. Neither git nor a setup command
// says beforehand how much it will write.
func (m *Manager) whileRoom(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		for await.Sleep(ctx, roomPoll) {
			if err := m.checkRoom(); err != nil {
				cancel(err)
			}
		}
	}()
	err := causeOf(ctx, work(ctx))
	cancel(nil)
	<-watched
	return err
}
