package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/lag"
	checkout "github.com/troupe/troupe/internal/workspace"
)

const (
	// maxFileSize is the size of the largest file that a snapshot holds.
	maxFileSize = 4 << 20
	// refusalTime is how long Take keeps returning ErrTooLarge before it scans again.
	refusalTime = 10 * time.Minute
)

// limits bound a store's use of disk, memory and time.
type limits struct {
	files  int64 // names in a workspace, counting an ignored directory as one
	bytes  int64 // of the files in one snapshot
	pack   int64 // bytes on disk for all the snapshots of a workspace
	open   int   // workspaces kept open, beyond those in use
	cached int64 // names and objects that those hold in memory together
	// A mount inside a workspace can hang while the workspace itself answers, so waits are limited.
	scanTime  time.Duration // for a scan
	closeTime time.Duration // in Close and Forget, for the calls in flight
}

var defaultLimits = limits{
	files:     200_000,
	bytes:     1 << 30,
	pack:      16 << 30,
	open:      128,
	cached:    1_000_000,
	scanTime:  2 * time.Minute,
	closeTime: 2 * time.Second,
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

	data       string
	sharedName string // of this node's packs; "" on a single node
	limits     limits
	now        func() time.Time

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	users  sync.WaitGroup

	mu         sync.Mutex
	workspaces map[string]*workspace
	releases   uint64
}

// A workspace is what the store has in memory for one root.
type workspace struct {
	root, packPath string
	weight         atomic.Int64 // names and objects in memory
	siblings       *siblings    // nil on a single node
	siblingWeight  atomic.Int64 // the siblings' objects in memory

	// Under Store.mu.
	users    int
	released uint64      // orders the workspaces by last use
	next     *sharedScan // the scan that is queued but has not begun
	stuck    bool        // the scan under way has outlasted scanTime

	forgetting sync.RWMutex // Forget and Share lock it for writing, and everything else for reading
	opening    sync.Mutex
	pack       *pack

	// exclusive is a lock that can be waited for in a select. It is held to scan or to
	// restore, and guards the fields below.
	exclusive chan struct{}
	top       *node
	refusal   error
	refusedAt time.Time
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
		workspaces: map[string]*workspace{},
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
	_ = s.waitBriefly(context.Background(), errClosed, func() error {
		s.users.Wait()
		return nil
	})
}

// waitBriefly runs f, and waits for it until ctx ends or closeTime has passed. In the
// latter case it returns timeoutErr. Either way f keeps running.
func (s *Store) waitBriefly(ctx context.Context, timeoutErr error, f func() error) error {
	ctx, cancel := lag.WithTimeout(ctx, s.limits.closeTime, timeoutErr)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- f() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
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
	defer func() { <-w.exclusive }()
	s.mu.Lock()
	w.next = nil // A later Take needs a new scan: this one may miss what its caller wrote.
	s.mu.Unlock()

	if w.refusal != nil && s.now().Sub(w.refusedAt) < refusalTime {
		f.err = w.refusal
		return
	}
	stopWatching := s.watchScan(w)
	defer stopWatching()
	f.id, f.err = s.scan(w)
	if f.err != nil {
		f.err = fmt.Errorf("snapshot %s: %w", w.root, f.err)
	}
	if errors.Is(f.err, ErrTooLarge) {
		w.refusal = f.err
		w.refusedAt = s.now()
	}
}

// Forget drops every snapshot of root, which need not exist any more. If a call is
// stuck in the workspace, Forget fails soon, and drops them once that call ends.
func (s *Store) Forget(ctx context.Context, root string) error {
	return s.waitBriefly(ctx, stuckError(root), func() error { return s.forget(root) })
}

func (s *Store) forget(root string) error {
	w, err := s.acquire(root)
	if errors.Is(err, errNoCheckout) {
		return nil // The snapshots were deleted with its git directory.
	}
	if err != nil {
		return err
	}
	defer s.release(w)
	w.forgetting.Lock()
	defer w.forgetting.Unlock()
	if s.ctx.Err() != nil {
		return errClosed
	}
	w.pack.close()
	w.pack = nil
	w.top = nil
	w.refusal = nil
	w.weight.Store(0)
	if w.siblings != nil {
		return w.siblings.forget()
	}
	if err := os.Remove(w.packPath); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(w.packPath))
}

// view calls use with a reader of root's snapshots. If ctx ends or the workspace
// hangs, it returns while use keeps running.
func view[T any](ctx context.Context, s *Store, root string, use func(*workspace, *reader) (T, error)) (T, error) {
	return checkout.ReadOrFail(ctx, root, func() (none T, err error) {
		w, err := s.acquire(root)
		if err != nil {
			return none, err
		}
		defer s.release(w)
		w.forgetting.RLock()
		defer w.forgetting.RUnlock()
		p, err := s.packOf(w)
		if err != nil {
			return none, err
		}
		if w.siblings != nil {
			defer func() { w.siblingWeight.Store(w.siblings.weight()) }()
		}
		return use(w, &reader{pack: p, siblings: w.siblings, trees: map[key][]entry{}})
	})
}

// packOf returns w's pack, and opens it on first use.
func (s *Store) packOf(w *workspace) (*pack, error) {
	w.opening.Lock()
	defer w.opening.Unlock()
	if w.pack != nil {
		return w.pack, nil
	}
	p, err := openPack(s.ctx, w.packPath, s.limits.pack)
	if err != nil {
		return nil, err
	}
	w.pack = p
	w.weight.Store(int64(len(p.index)))
	return p, nil
}
