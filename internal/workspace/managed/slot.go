package managed

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/persistence"
)

// A slot is what a node has in memory of one workspace. It lasts while a call uses it, or
// the workspace has a copy on this disk.
type slot struct {
	id, root string

	// claiming guards tenure, which rises each time that this node becomes the home. What was
	// loaded in an earlier tenure may be out of date.
	claiming sync.Mutex
	tenure   int

	// pushing is held during a push, which leaves the files unlocked while it waits for the origin.
	pushing await.Semaphore
	// files is held to work on the checkout or the chain. It guards the fields down to rested.
	files await.Semaphore
	chain *checkpoint.Chain
	mark  mark
	// audited is the chain's head when the copy was last found not to be stale.
	audited persistence.Head
	// keptTips is the digest of the mirror's tips when they were last stored.
	keptTips string
	// rested is what used was when the copy was last compacted and synced.
	rested time.Time

	// The manager's mutex guards the rest. Only the holder of files changes stored and last.
	stored stored
	last   state
	// loadedIn is the tenure in which the checkout was found or made, or 0.
	loadedIn int
	loading  *loading
	onDisk   bool
	// users counts the calls that have the slot, and holds the checkouts that are not released.
	users, holds int
	// used is when a hold last ended.
	used time.Time
	// stopBuild ends the making of a checkout, and refusals are the reasons to begin none.
	stopBuild context.CancelCauseFunc
	refusals  []error
}

// use returns a workspace's slot, which the caller gives back with done.
func (m *Manager) use(id string) *slot {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.slots[id]
	if w == nil {
		w = &slot{id: id, root: m.disk.Root(id), pushing: make(await.Semaphore, 1), files: make(await.Semaphore, 1)}
		m.slots[id] = w
	}
	w.users++
	return w
}

func (m *Manager) done(w *slot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.users--
	if w.users == 0 && !w.onDisk {
		delete(m.slots, w.id)
	}
}

// known returns the ids that have a slot.
func (m *Manager) known() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.slots))
}

// locked runs work with a workspace's files to itself. Close ends its context.
func (m *Manager) locked(ctx context.Context, w *slot, work func(context.Context) error) error {
	if err := w.files.Acquire(ctx); err != nil {
		return err
	}
	return m.runLocked(ctx, w, work)
}

// unlessLocked is locked for work that can wait for another time.
func (m *Manager) unlessLocked(ctx context.Context, w *slot, work func(context.Context) error) error {
	if !w.files.TryAcquire() {
		return nil
	}
	return m.runLocked(ctx, w, work)
}

func (m *Manager) runLocked(ctx context.Context, w *slot, work func(context.Context) error) error {
	defer w.files.Release()
	if m.life.Err() != nil {
		return errClosing
	}
	ctx, cancel := m.untilClose(ctx)
	defer cancel()
	return causeOf(ctx, work(ctx))
}

// untilClose returns a context that also ends with Close.
func (m *Manager) untilClose(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(m.life, func() { cancel(errClosing) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// forbidBuilds ends the making of a checkout, and refuses any other until allow is called.
// So a caller gets the lock without a wait for a setup command.
func (m *Manager) forbidBuilds(w *slot, cause error) (allow func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.refusals = append(w.refusals, cause)
	if w.stopBuild != nil {
		w.stopBuild(cause)
	}
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		w.refusals = w.refusals[1:]
	}
}

// causeOf returns why ctx has ended in the place of an error that this has led to.
func causeOf(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// adopt gives a slot its record, and so keeps its mirror and its base from being freed.
func (m *Manager) adopt(w *slot, s stored) {
	m.mirrors.Redact(s.Origin)
	m.o.Snapshots.Manage(w.root, s.Origin.Key())
	m.freeing.Lock()
	defer m.freeing.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	w.stored = s
}

// setLoaded notes that the checkout is that of the chain's end, in this tenure.
func (m *Manager) setLoaded(w *slot, tenure int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.loadedIn = tenure
	if !w.onDisk {
		w.onDisk = true
		m.Wake()
	}
}

// unload makes the next use of a workspace read its chain and look at its copy again.
func (m *Manager) unload(w *slot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.loadedIn = 0
}

// touch restarts the time until a workspace is idle.
func (m *Manager) touch(w *slot) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w.used = m.o.Clock.Now()
}
