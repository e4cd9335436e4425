package persistence

import (
	"bytes"
	"context"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
)

const (
	// An erased stream of reclaimBytes is compacted away at once, and so is one of
	// a reclaimShare-th of the journal, down to minReclaimBytes. So are smaller ones
	// that add up to that, if they lie within maxSpread times their size. The rest, and
	// those beyond the backlog, wait for Pebble's own compactions: each rewrites whole
	// files, which grow with the journal.
	maxSpread         = 8
	reclaimBytes      = 1 << 20
	reclaimShare      = 4096
	minReclaimBytes   = 32 << 10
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
		s.listed, s.recovery = Listing{}, ""
		s.head.Store(&Head{Epoch: epoch, Erased: true})
		j.reclaimSoon(name)
		return nil
	})
}

func erase(b *pebble.Batch, stream string, epoch uint64, listed Listing) {
	prefix := streamPrefix(stream)
	_ = b.DeleteRange(prefix, prefixEnd(prefix), nil) // an unindexed batch returns no errors
	unlist(b, stream, listed)
	putNote(b, stream, nil)
	set(b, tombstoneKey(stream), binary.AppendUvarint(nil, epoch))
}

func (j *Journal) reclaimSoon(stream string) {
	select {
	case j.erased <- stream:
	default:
	}
}

// span is the keys from start up to end, of which erased streams take up bytes.
type span struct {
	start, end []byte
	bytes      uint64
}

// reclaim gives the space of erased streams back to the file system.
func (j *Journal) reclaim(ctx context.Context) {
	var small span
	for {
		select {
		case <-ctx.Done():
			return
		case name := <-j.erased:
			if err := j.reclaimStream(ctx, name, &small); err != nil && ctx.Err() == nil {
				j.log.Warn("cannot reclaim an erased stream's space", zap.String("stream", name), zap.Error(err))
			}
		}
	}
}

// reclaimStream adds a stream that is not worth a compaction of its own to small.
func (j *Journal) reclaimStream(ctx context.Context, name string, small *span) (err error) {
	prefix := streamPrefix(name)
	due, worth := span{start: prefix, end: prefixEnd(prefix)}, j.worthReclaiming()
	if due.bytes, err = j.db.EstimateDiskUsage(due.start, due.end); err != nil {
		return err
	}
	if due.bytes < worth {
		if small.start == nil || bytes.Compare(due.start, small.start) < 0 {
			small.start = due.start
		}
		if bytes.Compare(due.end, small.end) > 0 {
			small.end = due.end
		}
		if small.bytes += due.bytes; small.bytes < worth {
			return nil
		}
		due, *small = *small, span{}
		if all, err := j.db.EstimateDiskUsage(due.start, due.end); err != nil || all > maxSpread*due.bytes {
			return err
		}
	}
	if err := j.Err(); err != nil {
		return err
	}
	return j.db.Compact(ctx, due.start, due.end, false)
}

func (j *Journal) worthReclaiming() uint64 {
	return min(max(j.db.Metrics().DiskSpaceUsage()/reclaimShare, minReclaimBytes), reclaimBytes)
}
