package persistence

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// At a start, Pebble writes its log into tables before it serves anything. An empty file
// holds space in reserve, so that this works on a full disk too.
const (
	reserveFile = "reserve"
	// reserveBytes is twice what the memtables can hold.
	reserveBytes = 32 << 20
	// reserveMinFree is the free space that the disk must have for the reserve to be taken.
	reserveMinFree  = 3 * reserveBytes
	reserveInterval = time.Minute
)

// releaseReserve frees the reserve if the disk is nearly full. Only a start does this. On a
// running host, whatever has filled the disk would take that space too.
func (j *Journal) releaseReserve() {
	free, err := j.FreeBytes()
	if err != nil || free >= reserveBytes {
		return
	}
	if err := j.fs.Remove(j.fs.PathJoin(j.dir, reserveFile)); err == nil {
		j.log.Warn("the data folder's disk is full, so the space kept in reserve is used: delete sessions or make room",
			zap.Uint64("free_bytes", free))
	}
}

// fillReserve takes the reserve if the disk has room. It is safe to repeat.
func (j *Journal) fillReserve() {
	if free, err := j.FreeBytes(); err != nil || free < reserveMinFree {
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
	tick := time.Tick(reserveInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			j.fillReserve()
		}
	}
}
