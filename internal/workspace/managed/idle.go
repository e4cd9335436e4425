package managed

import (
	"context"
	"time"

	"github.com/troupe/troupe/internal/port"
)

const (
	// restAfter is how long a checkout is unused before it is compacted and synced.
	restAfter = time.Minute
	// syncTimeout bounds the wait for a sync, which also writes what other programs have left in the cache.
	syncTimeout = 3 * time.Second
)

// unusedSince returns when a workspace was last used, and whether it has been unused for idle.
func (m *Manager) unusedSince(w *slot, idle time.Duration) (since time.Time, unused bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return w.used, w.holds == 0 && m.o.Clock.Now().Sub(w.used) >= idle
}

// evict takes a checkout off the disk if nothing has used it for idle, and a checkpoint holds all of it.
func (m *Manager) evict(ctx context.Context, w *slot, idle time.Duration) error {
	since, unused := m.unusedSince(w, idle)
	if !unused || !m.disk.has(w.id) {
		return nil
	}
	gone, err := m.evictUnused(ctx, w, since)
	if !gone {
		m.touch(w) // The next try is a whole idle time away.
		return err
	}
	m.counts.evictions.Add(1)
	return err
}

func (m *Manager) evictUnused(ctx context.Context, w *slot, since time.Time) (gone bool, err error) {
	s, err := m.readReady(w.id)
	if err != nil {
		return false, err
	}
	use, err := m.o.Sessions.Use(s.project())
	if err != nil || len(use.Working) > 0 {
		return false, err
	}
	found, err := m.find(ctx, w)
	if ignore(err, port.ErrMoved) != nil {
		return false, err
	}
	if !found { // It is stale, or another node is the home and has made no checkout yet.
		entries, err := m.o.Checkpoints.Entries(w.id)
		if err == nil {
			_, err = m.discard(ctx, w, entries)
		}
		return err == nil, err
	}
	m.warn(w.id, "cannot compact a workspace's checkpoints", m.compact(ctx, w))
	before := w.last.Snapshot
	if err := m.save(ctx, w); err != nil {
		return false, err
	}
	// Files that have changed by themselves are a person's, who may not have finished.
	if w.last.Snapshot != before || len(w.last.NotKept) > 0 || !m.unloadUnused(w, since) {
		return false, nil
	}
	return true, m.clear(ctx, w)
}

// unloadUnused unloads a workspace unless it has been used since. Whoever opens it then waits for its lock.
func (m *Manager) unloadUnused(w *slot, since time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w.holds > 0 || !w.used.Equal(since) {
		return false
	}
	w.loadedIn = 0
	return true
}

// rest compacts and syncs the checkouts that have just fallen out of use.
func (m *Manager) rest(ctx context.Context, ids []string) {
	var rested []string
	for _, id := range ids {
		m.tend(ctx, id, func(ctx context.Context, w *slot) error {
			since, unused := m.unusedSince(w, restAfter)
			if !unused || since.Equal(w.rested) || !m.isLoaded(id) {
				return nil
			}
			w.rested = since
			if err := m.save(ctx, w); err != nil {
				return err
			}
			rested = append(rested, id)
			return m.compact(ctx, w)
		})
	}
	m.markSynced(ctx, rested)
}

// markSynced syncs loaded checkouts, and notes that each has its last checkpoint after a reboot too.
func (m *Manager) markSynced(ctx context.Context, ids []string) {
	marks := map[string]mark{}
	m.eachUnlocked(ids, func(w *slot) {
		if entries := w.chain.Entries(); len(entries) > 0 && w.mark.Synced != entries[len(entries)-1].ID {
			k := w.mark
			k.Synced = entries[len(entries)-1].ID
			marks[w.id] = k
		}
	})
	if len(marks) == 0 || !m.sync(ctx) {
		return
	}
	m.eachUnlocked(ids, func(w *slot) {
		if k := marks[w.id]; k.Copy == w.mark.Copy {
			w.mark = k
			m.warn(w.id, "cannot mark a checkout as synced", m.disk.writeMark(w.id, k))
		}
	})
}

// eachUnlocked calls f with each of the workspaces that is loaded, and that it can lock at once.
func (m *Manager) eachUnlocked(ids []string, f func(*slot)) {
	for _, id := range ids {
		w := m.use(id)
		if w.files.tryAcquire() {
			if m.isLoaded(id) {
				f(w)
			}
			w.files.release()
		}
		m.done(w)
	}
}

// sync reports whether the checkouts' file system has been synced in time.
func (m *Manager) sync(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- syncAll(m.disk.path()) }()
	select {
	case err := <-done:
		m.warn("", "cannot sync the checkouts", err)
		return err == nil
	case <-ctx.Done():
		return false
	}
}
