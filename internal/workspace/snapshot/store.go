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
	// refusalTime is how long ErrTooLarge is repeated without another look.
	refusalTime = 10 * time.Minute
)

// limits are fields so that tests can reach them.
type limits struct {
	files  int64 // names in a workspace, counting an ignored directory as one
	bytes  int64 // of the files in one snapshot
	pack   int64 // bytes on disk for all the snapshots of a workspace
	open   int   // workspaces kept open, beyond those in use
	cached int64 // names and objects that those hold in memory together
	// A mount inside a workspace can hang while the workspace itself answers. These end
	// the wait for a scan, and that of Close and Forget for the calls under way.
	scanTime, closeTime time.Duration
}

var defaultLimits = limits{
	files: 200_000, bytes: 1 << 30, pack: 16 << 30, open: 128, cached: 1_000_000,
	scanTime: 2 * time.Minute, closeTime: 2 * time.Second,
}

var (
	// ErrTooLarge is wrapped by a Take of a workspace that is past a limit.
	ErrTooLarge = errors.New("the workspace is too large for snapshots")
	// ErrNotFound is wrapped when an id names no snapshot of the workspace.
	ErrNotFound = errors.New("no such snapshot")

	errClosed = errors.New("the snapshot store is closed")
)

func stuckError(root string) error {
	return fmt.Errorf("%w: reading %.300q takes too long; check the mounts in it", checkout.ErrHung, root)
}

// A Store holds the snapshots of every workspace. It is safe for concurrent use.
type Store struct {
	data       string
	sharedName string // of this node's packs; "" on a single node
	limits     limits
	now        func() time.Time

	life  context.Context // ends at Close
	end   context.CancelFunc
	users sync.WaitGroup

	mu         sync.Mutex
	workspaces map[string]*workspace
	releases   uint64
}

// A workspace is what the store has in memory for one root.
type workspace struct {
	root, packPath string
	weight         atomic.Int64 // names and objects in memory
	siblings       *siblings    // nil on a single node
	borrowed       atomic.Int64 // the siblings' objects in memory

	// Under Store.mu.
	users    int
	released uint64  // orders the workspaces by last use
	next     *flight // the scan that has not begun
	stuck    bool    // the scan under way has outlasted scanTime

	forgetting sync.RWMutex // held by Forget, and shared by all else
	opening    sync.Mutex
	pack       *pack

	// turn is held to scan or to restore, and guards the fields below.
	turn      chan struct{}
	top       *node
	refusal   error
	refusedAt time.Time
}

// A flight is one scan, shared by all who asked before it began.
type flight struct {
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
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// Close stops the scans, waits for the other calls, and closes the files. A call that
// is stuck in a workspace is left behind, and stores nothing if it ever goes on.
func (s *Store) Close() {
	s.mu.Lock()
	s.end()
	for _, w := range s.workspaces {
		if w.users == 0 {
			s.evict(w)
		}
	}
	s.mu.Unlock()
	_ = s.briefly(context.Background(), errClosed, func() error { // All that was acknowledged is synced.
		s.users.Wait()
		return nil
	})
}

// briefly waits for f until ctx ends, or fails with late after closeTime. f goes on.
func (s *Store) briefly(ctx context.Context, late error, f func() error) error {
	ctx, cancel := lag.WithTimeout(ctx, s.limits.closeTime, late)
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
// report. If ctx ends first or the workspace hangs, Take returns and the scan goes
// on, to the benefit of the next.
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
	f, joined := w.next, w.next != nil
	if !joined {
		f = &flight{done: make(chan struct{})}
		w.next = f
	}
	s.mu.Unlock()
	if joined {
		s.release(w)
	} else {
		go s.fly(w, f)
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
		ended, w.stuck = true, false
	}
}

// fly runs f once the scan before it has ended, and releases w.
func (s *Store) fly(w *workspace, f *flight) {
	defer close(f.done)
	defer s.release(w)
	w.forgetting.RLock()
	defer w.forgetting.RUnlock()
	w.turn <- struct{}{}
	defer func() { <-w.turn }()
	s.mu.Lock()
	w.next = nil // Whoever comes later may have written behind this scan.
	s.mu.Unlock()

	if w.refusal != nil && s.now().Sub(w.refusedAt) < refusalTime {
		f.err = w.refusal
		return
	}
	defer s.watchScan(w)()
	if f.id, f.err = s.scan(w); f.err != nil {
		f.err = fmt.Errorf("snapshot %s: %w", w.root, f.err)
	}
	if errors.Is(f.err, ErrTooLarge) {
		w.refusal, w.refusedAt = f.err, s.now()
	}
}

// Forget drops every snapshot of root, which need not exist any more. If a call is
// stuck in the workspace, Forget fails soon, and drops them once that call ends.
func (s *Store) Forget(ctx context.Context, root string) error {
	return s.briefly(ctx, stuckError(root), func() error { return s.forget(root) })
}

func (s *Store) forget(root string) error {
	w, err := s.acquire(root)
	if errors.Is(err, errNoCheckout) {
		return nil // They went with its git directory.
	} else if err != nil {
		return err
	}
	defer s.release(w)
	w.forgetting.Lock()
	defer w.forgetting.Unlock()
	if s.life.Err() != nil {
		return errClosed
	}
	w.pack.close()
	w.pack, w.top, w.refusal = nil, nil, nil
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
// hangs, it returns and leaves use behind.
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
			defer func() { w.borrowed.Store(w.siblings.weight()) }()
		}
		return use(w, &reader{pack: p, siblings: w.siblings, trees: map[key][]entry{}})
	})
}

func (s *Store) packOf(w *workspace) (_ *pack, err error) {
	w.opening.Lock()
	defer w.opening.Unlock()
	if w.pack == nil {
		if w.pack, err = openPack(s.life, w.packPath, s.limits.pack); err == nil {
			w.weight.Store(int64(len(w.pack.index)))
		}
	}
	return w.pack, err
}

func (s *Store) acquire(root string) (*workspace, error) {
	if !filepath.IsAbs(root) {
		return nil, fmt.Errorf("the workspace %q is not an absolute path", root)
	}
	root = filepath.Clean(root)
	path, err := s.packPath(root)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		return nil, errClosed
	}
	w := s.workspaces[root]
	if w == nil {
		w = &workspace{root: root, packPath: path, turn: make(chan struct{}, 1)}
		if s.sharedName != "" {
			w.siblings = &siblings{own: path}
		}
		s.workspaces[root] = w
	}
	w.users++
	s.users.Add(1)
	return w, nil
}

// release ends a use of w, and closes the longest unused workspaces that are
// past the limits. w itself stays, however large.
func (s *Store) release(w *workspace) {
	defer s.users.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases++
	w.users, w.released = w.users-1, s.releases
	if s.life.Err() != nil {
		if w.users == 0 {
			s.evict(w)
		}
		return
	}
	for {
		var oldest *workspace
		var open int
		var cached int64
		for _, other := range s.workspaces {
			if other.users > 0 {
				continue
			}
			open, cached = open+1, cached+other.weight.Load()+other.borrowed.Load()
			if oldest == nil || other.released < oldest.released {
				oldest = other
			}
		}
		if oldest == w || open <= s.limits.open && cached <= s.limits.cached {
			return
		}
		s.evict(oldest)
	}
}

// evict drops a workspace that nobody uses. The caller holds s.mu, under which no
// file may be closed: a shared pack lies in the workspace, whose mount may hang.
func (s *Store) evict(w *workspace) {
	delete(s.workspaces, w.root)
	s.users.Go(w.pack.close)
}
