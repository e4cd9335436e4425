package managed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
)

// A Checkout is a workspace that is on this node's disk, and stays there until it is released.
type Checkout struct {
	// Workspace is as it was when it was opened. A session that has seen fewer Rebuilds
	// has lost its ignored files since, and Setup says how making them again has gone.
	session.Workspace
	// Root is the checkout's path on this node.
	Root string
	// Pristine is the snapshot of the clone before its setup.
	Pristine string

	release func()
}

// Release lets the checkout leave the disk once it is idle. A second call does nothing.
func (c *Checkout) Release() { c.release() }

// loading is the finding or making of a checkout, which all who open it meanwhile wait for.
type loading struct {
	done chan struct{}
	err  error
}

// Open makes the checkout if this node has none that it can trust, which may take minutes.
// The end of ctx ends the wait, but not the work.
func (m *Manager) Open(ctx context.Context, id string) (*Checkout, error) {
	w, release := m.hold(id)
	if err := m.await(ctx, w); err != nil {
		release()
		return nil, err
	}
	return m.checkout(w, release), nil
}

// hold keeps a workspace's checkout on the disk, once it is there, until release is called.
func (m *Manager) hold(id string) (w *slot, release func()) {
	w = m.use(id)
	unpin := m.o.Snapshots.Hold(w.root) // The holder may have yet to journal its checkpoints.
	m.mu.Lock()
	defer m.mu.Unlock()
	w.holds++
	return w, sync.OnceFunc(func() {
		unpin()
		m.mu.Lock()
		w.holds--
		if w.loadedIn != 0 {
			w.used = m.o.Clock.Now()
		}
		m.mu.Unlock()
		m.done(w)
	})
}

func (m *Manager) isHeld(w *slot) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return w.holds > 0
}

func (m *Manager) checkout(w *slot, release func()) *Checkout {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := &Checkout{Workspace: w.stored.public(), Root: w.root, Pristine: w.stored.Pristine, release: release}
	c.Checkpoint = new(w.last.Checkpoint)
	return c
}

// isLoaded reports whether this node is the home, and has the checkout ready.
func (m *Manager) isLoaded(id string) bool {
	w := m.use(id)
	defer m.done(w)
	if !m.isHome(id) {
		return false
	}
	w.claiming.Lock()
	defer w.claiming.Unlock()
	return m.isLoadedIn(w, w.tenure)
}

func (m *Manager) isLoadedIn(w *slot, tenure int) bool {
	m.mu.Lock()
	loaded := w.loadedIn != 0 && w.loadedIn == tenure
	m.mu.Unlock()
	return loaded && m.disk.has(w.id) // A person may have removed it.
}

// await returns once a held workspace is loaded.
func (m *Manager) await(ctx context.Context, w *slot) error {
	tenure, err := m.claim(w)
	if err != nil || m.isLoadedIn(w, tenure) {
		return err
	}
	m.mu.Lock()
	if w.loading == nil {
		w.loading = &loading{done: make(chan struct{})}
		w.users++
		go m.loadFor(w.loading, w)
	}
	l := w.loading
	m.mu.Unlock()
	select {
	case <-l.done:
		return l.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *Manager) loadFor(l *loading, w *slot) {
	defer m.done(w)
	l.err = m.locked(m.life, w, func(ctx context.Context) error { return m.load(ctx, w) })
	m.mu.Lock()
	w.loading = nil
	m.mu.Unlock()
	close(l.done)
}

// load finds the checkout, or makes it from the chain.
func (m *Manager) load(ctx context.Context, w *slot) error {
	tenure, err := m.claim(w)
	if err != nil {
		return err
	}
	found, err := m.findIn(ctx, w, tenure)
	if err == nil && !found {
		err = m.rebuild(ctx, w, tenure)
	}
	if err == nil {
		m.touch(w)
	}
	return err
}

// find claims a workspace, and loads the copy on this disk if that can be trusted.
func (m *Manager) find(ctx context.Context, w *slot) (found bool, err error) {
	tenure, err := m.claim(w)
	if err != nil {
		return false, err
	}
	return m.findIn(ctx, w, tenure)
}

func (m *Manager) findIn(ctx context.Context, w *slot, tenure int) (found bool, err error) {
	if m.isLoadedIn(w, tenure) {
		return true, nil
	}
	m.unload(w)
	s, err := m.readReady(w.id)
	if err != nil {
		return false, err
	}
	m.adopt(w, s)
	if err := m.openChain(ctx, w); err != nil {
		return false, err
	}
	w.mark = m.disk.readMark(w.id)
	if !m.isCurrent(ctx, w) {
		return false, context.Cause(ctx)
	}
	if err := m.resume(ctx, w); err != nil {
		return false, err
	}
	m.setLoaded(w, tenure)
	return true, nil
}

// isCurrent reports whether the copy on this disk has all that the chain's last checkpoint has.
func (m *Manager) isCurrent(ctx context.Context, w *slot) bool {
	entries := w.chain.Entries()
	switch {
	case w.mark.Copy == "" || !m.disk.has(w.id):
		return false
	case w.chain.Loss() != "":
		return true // Any whole copy is better than what a repair has left.
	case w.mark.Copy != w.last.Copy:
		return false
	case w.mark.Boot == bootID() || w.mark.Synced == entries[len(entries)-1].ID:
		return true
	}
	// A power cut may have left files older than the checkpoint, so any difference rules the copy out.
	id, err := m.o.Snapshots.Take(ctx, w.root)
	return err == nil && id == w.last.Snapshot
}

// openChain takes the right to add to the chain, and reads its last state.
func (m *Manager) openChain(ctx context.Context, w *slot) (err error) {
	w.chain, err = m.o.Checkpoints.Open(ctx, w.id)
	switch {
	case errors.Is(err, session.ErrNotFound):
		return fmt.Errorf("%w: the checkpoints of %s are lost, so it can only be deleted", session.ErrConflict, w.id)
	case errors.Is(err, checkpoint.ErrStale):
		return movedError{w.id}
	case err != nil:
		return err
	}
	m.setLast(w, lastOf(w.chain.Entries()))
	return nil
}

// resume readies a copy that an earlier host or tenure has left. The mirror and the snapshots
// are caches too, and may have been removed or damaged meanwhile.
func (m *Manager) resume(ctx context.Context, w *slot) error {
	if err := m.fetchBase(ctx, w.stored); err != nil {
		return err
	}
	if err := m.mirrors.Link(w.stored.Origin, w.root); err != nil {
		return err
	}
	if has, _ := m.o.Snapshots.Has(ctx, w.root, cmp.Or(w.last.Snapshot, w.stored.Pristine)); !has {
		if err := m.restoreSnapshots(ctx, w); err != nil {
			return err
		}
	}
	if w.mark.Boot != bootID() {
		w.mark.Boot = bootID()
		if err := m.disk.writeMark(w.id, w.mark); err != nil {
			return err
		}
	}
	if w.chain.Loss() != "" {
		return m.save(ctx, w) // The copy has what the repair has dropped.
	}
	return nil
}
