package checkpoint

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
)

var (
	// ErrStale says that a [Chain] can write no more: another node has become the
	// workspace's home, it was deleted, or an append is in doubt. Open it again to see which.
	ErrStale = errors.New("the workspace's checkpoints have changed, or may have")
	// ErrGone says that content was freed, by a rewrite or a deletion, before it was read.
	ErrGone = errors.New("the content has been replaced or deleted")
	// ErrNoRoom refuses content because the disk is nearly full.
	ErrNoRoom = errors.New("the data folder's disk has no room above limits.min_free_bytes")
	// ErrTooLarge refuses what exceeds one of this package's limits.
	ErrTooLarge = errors.New("too large to keep")
)

// Bucket is a store of objects, such as S3.
type Bucket interface {
	Put(ctx context.Context, name string, data []byte) error
	// Get fills data from the object. One that is missing or shorter gives [fs.ErrNotExist].
	Get(ctx context.Context, name string, data []byte) error
	// Delete succeeds also if there is no such object.
	Delete(ctx context.Context, name string) error
}

// Options configure a [Store].
type Options struct {
	Journal port.Journal
	Records *record.Store
	// Bucket, if set, takes new parts in place of the journal.
	Bucket Bucket
	// FreeBytes, if set, tells the room on the journal's disk, of which MinFreeBytes stay free.
	FreeBytes    func() (uint64, error)
	MinFreeBytes int64
	Clock        clock.Clock
	Log          *zap.Logger
}

// Store holds the checkpoints of a host or a cluster. It is safe for concurrent use.
type Store struct {
	o     Options
	sizes sizes
	bases *record.Table[base]
	holds *record.Table[hold]
	// uploads has a token for each upload that has a part's buffer.
	uploads await.Semaphore
	// pieces has a token while a piece is being appended.
	pieces await.Semaphore
}

// New returns a store. It reads nothing.
func New(o Options) *Store {
	if o.Clock == nil {
		o.Clock = clock.System{}
	}
	if o.Log == nil {
		o.Log = zap.NewNop()
	}
	return &Store{
		o:       o,
		bases:   record.NewTable(o.Records, baseKind),
		holds:   record.NewTable(o.Records, holdKind),
		uploads: make(await.Semaphore, maxUploads),
		pieces:  make(await.Semaphore, 1),
	}
}
