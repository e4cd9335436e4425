package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
)

const (
	// smallWrite is as much as a snapshot of a few edits adds.
	smallWrite = 1 << 20
	// headroom is what a larger one leaves free beyond MinFreeBytes, so that it does not bring
	// the host to the very point where that refuses work. A small one leaves a quarter of it.
	headroom = 16 << 20
)

// ErrNoSpace is wrapped by a call that would pass [Store.MinFreeBytes]. A Take or an Import has then stored nothing.
var ErrNoSpace = errors.New("the disk has too little free space")

func freeBytes(dir string) (int64, error) {
	var st unix.Statfs_t
	err := unix.Statfs(dir, &st)
	return int64(st.Bavail) * int64(st.Bsize), err //nolint:unconvert // The size is narrower on macOS.
}

// A budget guards the writes of one batch or checkout.
type budget struct {
	store *Store
	dir   string
	// How much a small batch and a larger one must leave free.
	smallFloor, largeFloor int64
	// exported says that the batch is of use only if the disk has room for its export too.
	exported bool
}

// budget lets an urgent batch that is small pass on a disk that is already low. The limit
// keeps room for the turns under way, and they cannot end without their checkpoints.
func (s *Store) budget(dir string, urgent bool) budget {
	b := budget{store: s, dir: dir}
	if s.MinFreeBytes > 0 {
		b.largeFloor = s.MinFreeBytes + headroom
		if !urgent {
			b.smallFloor = s.MinFreeBytes + headroom/4
		}
	}
	return b
}

// compactionBudget may use the headroom, and half of the reserve of a host that
// refuses work already. Otherwise a disk that snapshots have filled would stay full.
func (s *Store) compactionBudget(dir string) budget {
	b := budget{store: s, dir: dir, largeFloor: s.MinFreeBytes}
	if free, err := s.freeBytes(dir); err == nil && free < s.MinFreeBytes {
		b.largeFloor /= 2
	}
	return b
}

// spend calls write if the disk has room for size bytes, which bring the batch to total.
func (b budget) spend(size, total int64, write func() error) error {
	s := b.store
	underWay := s.writing.Add(size)
	defer s.writing.Add(-size)
	floor := b.smallFloor
	if total > smallWrite {
		floor = b.largeFloor
		if b.exported {
			floor += total + headroom // The journal's log and tables need more than the export's size.
		}
	}
	if floor > 0 {
		// A disk that does not tell its free space is tried.
		if free, err := s.freeBytes(b.dir); err == nil && free-underWay < floor {
			return fmt.Errorf("%w: limits.min_free_bytes keeps %d MiB of it free; "+
				"make room, or delete large files or have git ignore them", ErrNoSpace, s.MinFreeBytes>>20)
		}
	}
	err := write()
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w: %w", ErrNoSpace, err)
	}
	return err
}

// A spender writes files within a budget.
type spender struct {
	budget
	ctx     context.Context
	file    io.Writer
	written int64 // to all its files
}

func (s *spender) Write(p []byte) (n int, err error) {
	if err := context.Cause(s.ctx); err != nil {
		return 0, err
	}
	s.written += int64(len(p))
	err = s.spend(int64(len(p)), s.written, func() error {
		n, err = s.file.Write(p)
		return err
	})
	return n, err
}

// A shortage is a scan that found no room. It saves the next ones from filling the disk to learn the same.
type shortage struct {
	err         error
	bytes, free int64 // in the workspace, and on the disk
	// largest is the size above which the next scan leaves out new files. It is 0 if that would not help.
	largest int64
}

// sparingSizes are the values of [shortage.largest] that a managed root tries in turn.
var sparingSizes = [...]int64{smallWrite, 32 << 10}

// nextLargest returns the size to try after s, which is nil before the first shortage.
func (s *shortage) nextLargest() int64 {
	for _, size := range sparingSizes {
		if s == nil || size < s.largest {
			return size
		}
	}
	return 0
}

// lasts reports whether neither the workspace has shrunk nor the disk has gained.
func (s *shortage) lasts(bytes, free int64) bool {
	return bytes >= s.bytes && free < s.free+smallWrite
}
