package persistence

import (
	"context"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
)

const (
	// An erased stream of reclaimBytes is compacted away at once, and so is one of
	// a reclaimShare-th of the journal, down to minReclaimBytes. The rest, and those
	// beyond the backlog, wait for Pebble's own compactions: each rewrites whole
	// files, which grow with the journal.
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

// reclaim gives the space of large erased streams back to the file system.
func (j *Journal) reclaim(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case name := <-j.erased:
			prefix := streamPrefix(name)
			size, err := j.db.EstimateDiskUsage(prefix, prefixEnd(prefix))
			if err == nil && size >= j.worthReclaiming() && j.Err() == nil {
				err = j.db.Compact(ctx, prefix, prefixEnd(prefix), false)
			}
			if err != nil && ctx.Err() == nil {
				j.log.Warn("cannot reclaim an erased stream's space", zap.String("stream", name), zap.Error(err))
			}
		}
	}
}

func (j *Journal) worthReclaiming() uint64 {
	return min(max(j.db.Metrics().DiskSpaceUsage()/reclaimShare, minReclaimBytes), reclaimBytes)
}
