package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/lag"
	checkout "github.com/troupe/troupe/internal/workspace"
)

const (
	// maxFileSize is the size of the largest file that is one object. Only a managed root keeps larger ones.
	maxFileSize = 4 << 20
	// refusalTime is how long Take keeps returning ErrTooLarge before it scans again.
	refusalTime = 10 * time.Minute
)

// limits bound a store's use of disk, memory and time.
type limits struct {
	files int64 // names in a workspace, counting an ignored directory as one
	bytes int64 // of the files in one snapshot
	// A managed root has these instead. What is past them is left out by name, and the rest is kept.
	wholeFiles, wholeBytes, wholeFile int64
	open                              int   // workspaces kept open, beyond those in use
	cached                            int64 // names and objects that those hold in memory together
	// A mount inside a workspace can hang while the workspace itself answers, so waits are limited.
	scanTime  time.Duration // for a scan
	closeTime time.Duration // in Close, for the calls in flight
}

var defaultLimits = limits{
	files:      200_000,
	bytes:      1 << 30,
	wholeFiles: 1_000_000,
	wholeBytes: 8 << 30,
	wholeFile:  2 << 30,
	open:       128,
	cached:     1_000_000,
	scanTime:   2 * time.Minute,
	closeTime:  2 * time.Second,
}

var (
	// ErrTooLarge is wrapped by a Take of a workspace that is past a limit.
	ErrTooLarge = errors.New("the workspace is too large for snapshots")
	// ErrNotFound is wrapped when an id names no snapshot of the workspace.
	ErrNotFound = errors.New("no such snapshot")

	errClosed = errors.New("the snapshot store is closed")
	errHidden = errors.New("the workspace is in a folder that the sandbox hides")
)

func stuckError(root string) error {
	return fmt.Errorf("%w: reading %.300q takes too long; check the mounts in it", checkout.ErrHung, root)
}

// A Store holds the snapshots of every workspace. It is safe for concurrent use.
type Store struct {
	// Hidden, if set, returns the real paths that snapshots leave out. Set it before the first call.
	Hidden func() []string
	// CheckRoot, if set, may refuse a root for where its links lead. Set it before the first call.
	CheckRoot func(spelled, real string) error
	// MinFreeBytes is how much of a disk the store leaves free. Set it before the first call.
	MinFreeBytes int64
	// ExportsOnDisk has a managed root's snapshot leave room for its export. Set it before the first call.
	ExportsOnDisk bool

	data       string
	sharedName string // of this node's packs; "" on a single node
	limits     limits
	now        func() time.Time
	freeBytes  func(dir string) (int64, error)
	writing    atomic.Int64 // bytes on their way to a disk

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	users  sync.WaitGroup

	mu           sync.Mutex
	workspaces   map[string]*workspace
	releases     uint64
	bases        map[string]string            // the path of each managed root's base pack
	recent       map[string]map[key]time.Time // by root, when each id was last handed out
	recentPruned time.Time
	holds        map[*hold]bool
}

// A workspace is what the store has in memory for one root.
type workspace struct {
	name           string // in Store.workspaces
	root, packPath string
	managed        bool
	weight         atomic.Int64 // names and objects in memory
	siblings       *siblings    // nil on a single node
	siblingWeight  atomic.Int64 // the siblings' objects in memory

	// Under Store.mu.
	users    int
	released uint64      // orders the workspaces by last use
	next     *sharedScan // the scan that is queued but has not begun
	stuck    bool        // the scan under way has outlasted scanTime

	forgetting sync.RWMutex // drop and Share lock it for writing, and everything else for reading
	compacting sync.Mutex
	opening    sync.Mutex
	pack       *pack

	// exclusive is a lock that can be waited for in a select. It is held to write to the
	// pack or to the root, and guards the fields below.
	exclusive chan struct{}
	top       *node
	refusal   error
	refusedAt time.Time
	linked    bool // [Store.SharedRoots] has the root
	shortage  *shortage
}

// A sharedScan is one scan, whose result goes to every Take that was called before it began.
type sharedScan struct {
	done chan struct{}
	id   string
	err  error
}

// NewStore returns a store that has not touched the disk. dir is the host's
// data folder: snapshots leave all of it out, and are kept in dir/snapshots.
func NewStore(dir string) *Store {
	s := &Store{
		data:       dir,
		limits:     defaultLimits,
		now:        time.Now,
		freeBytes:  freeBytes,
		workspaces: map[string]*workspace{},
		holds:      map[*hold]bool{},
		bases:      map[string]string{},
		recent:     map[string]map[key]time.Time{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close stops the scans, waits for the other calls, and closes the files. A call that
// is stuck in a workspace is abandoned, and stores nothing if it ever continues.
func (s *Store) Close() {
	s.mu.Lock()
	s.cancel()
	for _, w := range s.workspaces {
		if w.users == 0 {
			s.evict(w)
		}
	}
	s.mu.Unlock()
	// A timeout loses nothing: every snapshot that was returned is already synced.
	ctx, cancel := lag.WithTimeout(context.Background(), s.limits.closeTime, errClosed)
	defer cancel()
	go func() {
		s.users.Wait()
		cancel()
	}()
	<-ctx.Done()
}

// Take records the files under root. The same files give the same id, but ids
// also differ by empty directories and skipped paths, which Changed does not
// report. If ctx ends first or the workspace hangs, Take returns but the scan
// continues, so that the next one has less to do.
func (s *Store) Take(ctx context.Context, root string) (id string, err error) {
	ctx, stop := checkout.UntilHung(ctx, root)
	defer stop()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	w, err := s.acquire(root)
	if err != nil {
		return "", err
	}
	s.mu.Lock()
	if w.stuck {
		s.mu.Unlock()
		s.release(w)
		return "", stuckError(root)
	}
	f := w.next
	joined := f != nil
	if !joined {
		f = &sharedScan{done: make(chan struct{})}
		w.next = f
	}
	s.mu.Unlock()
	if joined {
		s.release(w)
	} else {
		go s.runScan(w, f)
	}
	ctx, cancel := lag.WithTimeout(ctx, s.limits.scanTime, stuckError(root))
	defer cancel()
	select {
	case <-f.done:
		return f.id, f.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// watchScan makes Take fail at once while a scan is overdue, until stop is called.
func (s *Store) watchScan(w *workspace) (stop func()) {
	var ended bool
	timer := lag.AfterFunc(s.limits.scanTime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if !ended {
			w.stuck = true
		}
	})
	return func() {
		timer.Stop()
		s.mu.Lock()
		defer s.mu.Unlock()
		ended = true
		w.stuck = false
	}
}

// runScan runs f once the scan before it has ended, and releases w.
func (s *Store) runScan(w *workspace, f *sharedScan) {
	defer close(f.done)
	defer s.release(w)
	w.forgetting.RLock()
	defer w.forgetting.RUnlock()
	w.exclusive <- struct{}{}
	defer w.unlock()
	s.mu.Lock()
	w.next = nil // A later Take needs a new scan: this one may miss what its caller wrote.
	s.mu.Unlock()

	if w.refusal != nil && s.now().Sub(w.refusedAt) < refusalTime {
		f.err = w.refusal
		return
	}
	s.link(w)
	stopWatching := s.watchScan(w)
	defer stopWatching()
	f.err = s.withReader(w, func(w *workspace, r *reader) (err error) {
		f.id, err = s.scan(w, r, "")
		return err
	})
	if f.err != nil {
		f.err = fmt.Errorf("snapshot %s: %w", w.root, f.err)
	}
	if errors.Is(f.err, ErrTooLarge) && !w.managed {
		w.refusal = f.err
		w.refusedAt = s.now()
	}
}

// drop deletes w's packs, once the calls in flight have ended.
func (s *Store) drop(w *workspace) error {
	w.forgetting.Lock()
	defer w.forgetting.Unlock()
	if s.ctx.Err() != nil {
		return errClosed
	}
	w.pack.close()
	w.pack = nil
	w.top = nil
	w.refusal = nil
	w.shortage = nil
	w.weight.Store(0)
	if err := removePack(w.packPath); err != nil {
		return err
	}
	if err := atomicfile.SyncDir(filepath.Dir(w.packPath)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
