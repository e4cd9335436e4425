package persistence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/pebbledb"
)

// These errors refuse a write. A refused write has changed nothing.
var (
	// ErrFenced means that a later epoch has written to the stream.
	ErrFenced = errors.New("the stream has a newer owner")
	// ErrSequence means that the stream does not end where the writer thinks.
	ErrSequence = errors.New("unexpected sequence number")
	// ErrErased means that the stream is a tombstone.
	ErrErased = errors.New("the stream is erased")
	// ErrTooLarge means that a commit exceeds [MaxCommitBytes].
	ErrTooLarge = errors.New("the commit is too large")
	// ErrClosed means that the journal is closed.
	ErrClosed = errors.New("the journal is closed")
)

// IsConflict reports whether a write was refused because another writer changed the
// stream first. The caller may read the stream again and retry.
func IsConflict(err error) bool {
	return errors.Is(err, ErrSequence) || errors.Is(err, ErrFenced) || errors.Is(err, ErrErased)
}

var (
	// ErrFailed means that the disk refused a write, which is now in doubt.
	ErrFailed = errors.New("the journal cannot write")
	// ErrCorrupt means that stored data breaks the journal's guarantees.
	ErrCorrupt = errors.New("the journal is damaged")
	// ErrLocked means that another host has the data folder.
	ErrLocked = errors.New("the data folder is in use")
)

// Options configure a journal. The zero value suits production.
type Options struct {
	// FS replaces the real file system, to inject faults and power cuts.
	FS     vfs.FS
	Logger *zap.Logger
	// OnFailure is called once, with the first failed write. The default ends
	// the process, because Pebble cannot go on after one.
	OnFailure func(error)
	// OnDamage is called whenever a read meets a damaged block. The default logs it.
	OnDamage func(file string)
}

// Journal is an open data folder. It is safe for concurrent use.
type Journal struct {
	db        *pebbledb.DB
	fs        vfs.FS
	dir       string
	lock      io.Closer
	log       *zap.Logger
	onFailure func(error)
	onDamage  func(file string)
	// exitsOnFailure says that onFailure is the default, which ends the process.
	exitsOnFailure bool

	failure  atomic.Pointer[error]
	unsynced atomic.Int64 // commits that readers may see but the disk may not have

	mu      sync.Mutex
	closed  bool
	users   sync.WaitGroup // the calls and the goroutines that Close waits for
	streams map[string]*stream

	toReclaim      chan string // erased streams whose disk space has not been looked at
	stopBackground context.CancelFunc
}

// Open opens the data folder dir, and creates it if need be. If the folder may lack
// acknowledged writes, it fails with [ErrCorrupt], and the folder needs [Repair].
func Open(dir string, o Options) (*Journal, error) {
	j := &Journal{
		fs:        o.FS,
		dir:       dir,
		log:       o.Logger,
		onFailure: o.OnFailure,
		onDamage:  o.OnDamage,
		streams:   map[string]*stream{},
		toReclaim: make(chan string, maxReclaimBacklog),
	}
	if j.log == nil {
		j.log = zap.NewNop()
	}
	if j.onFailure == nil {
		j.onFailure = exit
		j.exitsOnFailure = true
	}
	if j.onDamage == nil {
		j.onDamage = func(file string) {
			j.log.Error("a part of the journal cannot be read: stop the host, and run `troupe repair`",
				zap.String("file", file))
		}
	}
	version, err := j.openFolder()
	if err != nil {
		return nil, err
	}
	if err := j.openStore(version); err != nil {
		return nil, errors.Join(err, j.lock.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	j.stopBackground = cancel
	j.users.Go(func() { j.reclaim(ctx) })
	j.users.Go(func() { j.keepReserve(ctx) })
	return j, nil
}

func (j *Journal) openStore(version int) (err error) {
	j.releaseReserve()
	j.db, err = pebbledb.Open(j.fs.PathJoin(j.dir, journalFolder), j.pebbleOptions())
	if damage, ok := errors.AsType[*pebbledb.DamageError](err); ok {
		return fmt.Errorf("%w in %s: %w. It may lack acknowledged writes, so nothing was started or changed. "+
			"Run `troupe repair --data %[2]s`, or restore a backup", ErrCorrupt, j.dir, damage)
	}
	if err != nil {
		return fmt.Errorf("open the journal in %s: %w", j.dir, err)
	}
	if err := j.raiseFormat(version); err != nil {
		return errors.Join(err, j.db.Close())
	}
	j.fillReserve()
	return nil
}

func (j *Journal) pebbleOptions() *pebble.Options {
	o := &pebble.Options{
		FS:                 logWatch{j.fs, j.fail},
		Logger:             pebbleLogger{j},
		FormatMajorVersion: pebble.FormatValueSeparation,
		CacheSize:          32 << 20,
		MaxOpenFiles:       maxOpenFiles(),
		// A start after a crash replays the memtables, so they stay small.
		MemTableSize:                4 << 20,
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       64,
		// An idle host would otherwise never give back an erased stream's space.
		FlushDelayDeleteRange: 10 * time.Second,
		WALMinSyncInterval:    new(syncSharer).afterSync,
	}
	// Pebble crashes when it cannot start a new log, so report the cause before it does.
	o.EventListener = &pebble.EventListener{WALCreated: func(info pebble.WALCreateInfo) {
		if info.Err != nil {
			j.fail(info.Err)
		}
	}}
	// After a disk error Pebble would repeat the flush for ever, and writes would hang.
	o.EventListener.FlushEnd = func(info pebble.FlushInfo) {
		if pebbledb.IsDiskError(info.Err) {
			j.fail(info.Err)
		}
	}
	// Pebble's default is to exit. Here a damaged block fails only the reads that need it.
	o.EventListener.DataCorruption = func(info pebble.DataCorruptionInfo) { j.onDamage(info.Path) }
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	o.Levels[0].BlockSize = 16 << 10
	return o
}

// Close waits for the calls in progress, then releases the data folder.
func (j *Journal) Close() error {
	j.mu.Lock()
	wasClosed := j.closed
	j.closed = true
	j.mu.Unlock()
	if wasClosed {
		return nil
	}
	j.stopBackground()
	j.users.Wait()
	if err := j.Err(); err != nil {
		// Pebble's Close can hang after a failed write.
		return errors.Join(err, j.lock.Close())
	}
	var flushErr error
	if j.exitsOnFailure {
		// This spares the next start a replay of the log. Pebble crashes if the disk
		// fails meanwhile, so it is only done where that ends the process anyway.
		flushErr = j.db.Flush()
	}
	return errors.Join(flushErr, j.db.Close(), j.lock.Close())
}

// Err returns the failure that has stopped the journal, if there is one.
func (j *Journal) Err() error {
	if err := j.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// CheckFiles returns the damage for which the next [Open] would refuse the folder.
// The open journal is not harmed by it, since it has those writes in memory.
func (j *Journal) CheckFiles() (problems []string, err error) {
	if err := j.beginCall(); err != nil {
		return nil, err
	}
	defer j.endCall()
	faults, err := j.db.Check()
	for _, fault := range faults {
		problems = append(problems, fault.Problem)
	}
	return problems, err
}

// FreeBytes returns the space that is left on the journal's disk.
func (j *Journal) FreeBytes() (uint64, error) {
	usage, err := j.fs.GetDiskUsage(j.dir)
	return usage.AvailBytes, err
}

// beginCall keeps the journal open until endCall.
func (j *Journal) beginCall() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return ErrClosed
	}
	j.users.Add(1)
	return nil
}

func (j *Journal) endCall() { j.users.Done() }

// write commits b. Pebble reports a lost write only to its logger, and then
// returns nil, so write returns the failure that the logger has recorded.
func (j *Journal) write(b *pebble.Batch, o *pebble.WriteOptions) (err error) {
	if err := j.Err(); err != nil {
		return err
	}
	j.unsynced.Add(1)
	defer j.unsynced.Add(-1)
	// A panic in Pebble must stop the journal. If a caller's supervisor recovered it,
	// the next write would hang.
	defer func() {
		if r := recover(); r != nil {
			j.fail(fmt.Errorf("%v", r))
			err = j.Err()
		}
	}()
	if err := b.Commit(o); err != nil {
		j.fail(err)
	}
	return j.Err()
}

// barrier returns once all that a reader has seen so far is on disk.
func (j *Journal) barrier() error {
	if j.unsynced.Load() == 0 {
		return j.Err()
	}
	b := j.db.NewBatch()
	defer b.Close()
	_ = b.LogData(nil, nil) // an unindexed batch returns no errors
	return j.write(b, pebble.Sync)
}

// fail stops the journal for good. Only the first cause is kept and reported.
func (j *Journal) fail(cause error) {
	err := fmt.Errorf("%w in %s: %w", ErrFailed, j.dir, cause)
	first := j.failure.CompareAndSwap(nil, &err)
	if first {
		j.onFailure(err)
	}
}

func exit(err error) {
	fmt.Fprintf(os.Stderr, "troupe: %v\n", err)
	fmt.Fprintln(os.Stderr, "troupe: exiting; all that was acknowledged is safe, and the next start recovers it")
	os.Exit(1)
}

type pebbleLogger struct{ j *Journal }

func (l pebbleLogger) Infof(format string, args ...any)  { l.j.log.Sugar().Debugf(format, args...) }
func (l pebbleLogger) Errorf(format string, args ...any) { l.j.log.Sugar().Errorf(format, args...) }
func (l pebbleLogger) Fatalf(format string, args ...any) { l.j.fail(fmt.Errorf(format, args...)) }
