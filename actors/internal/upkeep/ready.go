package upkeep

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
)

// freeSpaceTTL is how long a reading of the free space is used.
const freeSpaceTTL = 250 * time.Millisecond

// unknownSpace stands for the free space where it cannot be read.
const unknownSpace = -1

// Disk is the journal in the data folder.
type Disk interface {
	// Err returns the failure that has stopped the journal, or nil.
	Err() error
	FreeBytes() (uint64, error)
}

// Readiness says whether the host takes new work.
type Readiness struct {
	// Closing is closed when the host begins to close.
	Closing    <-chan struct{}
	Disk       Disk
	Membership interface{ Ready() error }
	Clock      clock.Clock
	// MinFreeBytes is limits.min_free_bytes. That much of the disk is kept for the turns under
	// way, since a failed write ends the process.
	MinFreeBytes int64

	// free is the last reading of the free space, and readAt its time in Unix milliseconds.
	free   atomic.Int64
	readAt atomic.Int64
}

// Check returns why the host takes no new work, or nil if it does.
func (r *Readiness) Check() error {
	if r.closing() {
		return op.ErrClosing
	}
	if err := r.Disk.Err(); err != nil {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	if err := r.Membership.Ready(); err != nil {
		return err
	}
	free := r.freeBytes()
	if free != unknownSpace && free < r.MinFreeBytes {
		return fmt.Errorf("%w: the data folder's disk is nearly full, with %d bytes left (limits.min_free_bytes)",
			session.ErrUnavailable, free)
	}
	return nil
}

func (r *Readiness) closing() bool {
	select {
	case <-r.Closing:
		return true
	default:
		return false
	}
}

// freeBytes returns a recent reading of the disk's free space, or unknownSpace.
func (r *Readiness) freeBytes() int64 {
	if r.closing() { // The journal may be closed already.
		return unknownSpace
	}
	now := r.Clock.Now().UnixMilli()
	age := now - r.readAt.Load() // negative if the clock was set back
	if age >= 0 && age < freeSpaceTTL.Milliseconds() {
		return r.free.Load()
	}
	free := int64(unknownSpace)
	if bytes, err := r.Disk.FreeBytes(); err == nil {
		free = int64(bytes)
	}
	r.free.Store(free)
	r.readAt.Store(now)
	return free
}
