package snapshot

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// smallWrite is as much as a snapshot of a few edits adds.
	smallWrite = 1 << 20
	// headroom is what a larger one leaves free beyond MinFreeBytes, so that it does not
	// bring the host to the very point where that refuses work.
	headroom = 32 << 20
)

// ErrNoSpace is wrapped by a call that would pass [Store.MinFreeBytes]. It has then stored nothing.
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
	// urgent lets a small batch pass on a disk that is already low. The limit keeps
	// room for the turns under way, and they cannot end without their checkpoints.
	urgent bool
}

// spend calls write if the disk has room for size bytes, which bring the batch to total.
func (b budget) spend(size, total int64, write func() error) error {
	s := b.store
	underWay := s.writing.Add(size)
	defer s.writing.Add(-size)
	floor := s.MinFreeBytes
	if total > smallWrite {
		floor += headroom
	} else if b.urgent {
		floor = 0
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

// A shortage is a scan that found no room. It saves the next ones from filling the disk to learn the same.
type shortage struct {
	err         error
	bytes, free int64 // in the workspace, and on the disk
}

// lasts reports whether neither the workspace has shrunk nor the disk has gained.
func (s *shortage) lasts(bytes, free int64) bool {
	return s != nil && bytes > s.bytes-smallWrite && free < s.free+smallWrite
}
