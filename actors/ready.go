package actors

import (
	"fmt"
	"sync/atomic"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// diskCheckMillis is how long a reading of the free space is trusted.
const diskCheckMillis = 250

type diskGauge struct {
	read atomic.Int64
	free atomic.Int64 // negative if the file system does not tell
}

// Ready returns why the host takes no new work, or nil if it does. The last of
// the disk is kept for the turns under way, since a failed write ends the process.
func (h *Host) Ready() error {
	if h.closed() {
		return op.ErrClosing
	}
	if err := h.journal.Err(); err != nil {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	if err := h.cluster.Membership.Ready(); err != nil {
		return err
	}
	if free := h.freeBytes(); free >= 0 && free < int64(h.config.Limits.MinFreeBytes) {
		return fmt.Errorf("%w: the data folder's disk is nearly full, with %d bytes left (limits.min_free_bytes)",
			session.ErrUnavailable, free)
	}
	return nil
}

func (h *Host) freeBytes() int64 {
	now := int64(h.now())
	if age := now - h.disk.read.Load(); age < 0 || age >= diskCheckMillis {
		free, err := h.journal.FreeBytes()
		if err != nil {
			h.disk.free.Store(-1)
		} else {
			h.disk.free.Store(int64(free))
		}
		h.disk.read.Store(now)
	}
	return h.disk.free.Load()
}
