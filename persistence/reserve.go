package persistence

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// A start has to write the log's content into tables before it can serve anything. So
// that it can on a full disk, an empty file holds space in reserve.
const (
	reserveFile = "reserve"
	// reserveBytes is twice what the memtables can hold.
	reserveBytes = 32 << 20
	// reserveFrom is the free space from which the reserve is taken again.
	reserveFrom  = 3 * reserveBytes
	reserveEvery = time.Minute
)

// releaseReserve gives the space up if the disk has less than that left. Only a start
// does this: whatever has filled the disk would take the space from a running host.
func (j *Journal) releaseReserve() {
	free, err := j.FreeBytes()
	if err != nil || free >= reserveBytes {
		return
	}
	if j.fs.Remove(j.fs.PathJoin(j.dir, reserveFile)) == nil {
		j.log.Warn("the data folder's disk is full, so the space kept in reserve is used: delete sessions or make room",
			zap.Uint64("free_bytes", free))
	}
}

// fillReserve does nothing new if the reserve is there already.
func (j *Journal) fillReserve() {
	if free, err := j.FreeBytes(); err != nil || free < reserveFrom {
		return
	}
	file, err := j.fs.OpenReadWrite(j.fs.PathJoin(j.dir, reserveFile), vfs.WriteCategoryUnspecified)
	if err == nil {
		err = errors.Join(file.Preallocate(0, reserveBytes), file.Close())
	}
	if err != nil { // Some file systems cannot. A start on a full disk then exits with the cause.
		j.log.Debug("cannot keep disk space in reserve", zap.Error(err))
	}
}

func (j *Journal) keepReserve(ctx context.Context) {
	for tick := time.Tick(reserveEvery); ; j.fillReserve() {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
