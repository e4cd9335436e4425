package persistence

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
)

// Erasing a stream frees no disk space until its keys are compacted. A compaction rewrites
// whole files, which grow with the journal, so one is asked for only where it frees enough.
// All other space waits for Pebble's own compactions.
const (
	// A compaction must free 1/reclaimShare of the journal's size, kept between
	// minReclaimBytes and reclaimBytes.
	reclaimShare    = 4096
	minReclaimBytes = 32 << 10
	reclaimBytes    = 1 << 20
	// Small erased streams are added up and compacted together, unless the range of keys that
	// covers them is more than maxSpread times their size.
	maxSpread = 8
	// maxReclaimBacklog bounds the erased streams that wait to be looked at.
	maxReclaimBacklog = 1024
)

// Erase removes all that a stream holds and leaves a tombstone, so that its
// name is not used again by mistake. It returns once that is synced.
func (j *Journal) Erase(name string, epoch uint64) error {
	return j.update(name, epoch, func(s *stream, _ Head) error {
		b := j.db.NewBatch()
		defer b.Close()
		erase(b, name, epoch, s.listed)
		if err := j.write(b, pebble.Sync); err != nil {
			return err
		}
		s.listed = Listing{}
		s.recovery = ""
		s.head.Store(&Head{Epoch: epoch, Erased: true})
		j.reclaimSoon(name)
		return nil
	})
}

func erase(b *pebble.Batch, stream string, epoch uint64, listed Listing) {
	clearStream(b, stream, listed)
	putNote(b, stream, nil)
	set(b, tombstoneKey(stream), binary.AppendUvarint(nil, epoch))
}

// clearStream removes a stream's own keys, and takes it out of its lists.
func clearStream(b *pebble.Batch, stream string, listed Listing) {
	prefix := streamPrefix(stream)
	_ = b.DeleteRange(prefix, prefixEnd(prefix), nil) // an unindexed batch returns no errors
	unlist(b, stream, listed)
}

// reclaimSoon queues an erased stream for [Journal.reclaim], unless the queue is full.
func (j *Journal) reclaimSoon(stream string) {
	select {
	case j.toReclaim <- stream:
	default:
	}
}

// span is a range of keys, from start up to end.
type span struct {
	start, end []byte
	// erasedBytes is the disk space that erased streams take up within it.
	erasedBytes uint64
}

// add widens s to cover other.
func (s *span) add(other span) {
	if s.start == nil || bytes.Compare(other.start, s.start) < 0 {
		s.start = other.start
	}
	if bytes.Compare(other.end, s.end) > 0 {
		s.end = other.end
	}
	s.erasedBytes += other.erasedBytes
}

// reclaim gives the space of erased streams back to the file system.
func (j *Journal) reclaim(ctx context.Context) {
	var small span
	for {
		select {
		case <-ctx.Done():
			return
		case name := <-j.toReclaim:
			if err := j.reclaimStream(ctx, name, &small); err != nil && ctx.Err() == nil {
				j.log.Warn("cannot reclaim an erased stream's space", zap.String("stream", name), zap.Error(err))
			}
		}
	}
}

// reclaimStream compacts an erased stream away if it is large enough. Otherwise it adds the
// stream to small, and compacts that once it is large enough.
func (j *Journal) reclaimStream(ctx context.Context, name string, small *span) error {
	prefix := streamPrefix(name)
	erased := span{start: prefix, end: prefixEnd(prefix)}
	size, err := j.db.EstimateDiskUsage(erased.start, erased.end)
	if err != nil {
		return err
	}
	erased.erasedBytes = size
	threshold := j.reclaimThreshold()
	if size >= threshold {
		return j.compact(ctx, erased)
	}

	small.add(erased)
	if small.erasedBytes < threshold {
		return nil
	}
	combined := *small
	*small = span{}
	total, err := j.db.EstimateDiskUsage(combined.start, combined.end)
	if err != nil {
		return err
	}
	if total > maxSpread*combined.erasedBytes {
		return nil
	}
	return j.compact(ctx, combined)
}

func (j *Journal) compact(ctx context.Context, s span) error {
	if err := j.Err(); err != nil {
		return err
	}
	return j.db.Compact(ctx, s.start, s.end, false)
}

// reclaimThreshold returns how many bytes a compaction must free.
func (j *Journal) reclaimThreshold() uint64 {
	return min(max(j.db.Metrics().DiskSpaceUsage()/reclaimShare, minReclaimBytes), reclaimBytes)
}
