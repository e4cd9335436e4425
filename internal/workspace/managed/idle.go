package managed

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/gitignore"
	"github.com/troupe/troupe/internal/workspace/worktree"
)

// restAfter is how long a checkout is unused before it is compacted and synced.
const restAfter = time.Minute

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
	if err := m.keepBorrowed(ctx, w); err != nil { // Its mirror may go next.
		return false, err
	}
	before := w.last.Snapshot
	if err := m.save(ctx, w); err != nil {
		return false, err
	}
	// Files that have changed by themselves are a person's, who may not have finished.
	if w.last.Snapshot != before || len(w.last.NotKept) > 0 || hasIgnoredWorktree(w.root) {
		return false, nil
	}
	if !m.unloadUnused(w, since) {
		return false, nil
	}
	return true, m.clear(ctx, w)
}

// hasIgnoredWorktree reports whether a checkout has a linked worktree in a folder that git ignores.
// That is a usual place for one. No checkpoint has its files, and no setup command makes them again.
func hasIgnoredWorktree(root string) bool {
	root = workspace.FollowLinks(root)
	for _, entry := range worktree.List(root) {
		below, inside := strings.CutPrefix(entry.Directory, root+"/")
		if !inside {
			continue
		}
		var rules gitignore.Rules
		dir := root
		for name := range strings.SplitSeq(below, "/") {
			rules = rules.Enter(dir)
			dir = filepath.Join(dir, name)
			if rules.Ignores(dir, true) {
				return true
			}
		}
	}
	return false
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

// rest compacts the checkouts that have just fallen out of use, and syncs them. After a reboot
// such a copy is trusted also with what a person has changed since.
func (m *Manager) rest(ctx context.Context, ids []string) {
	marks := map[string]mark{}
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
			err := m.compact(ctx, w)
			entries := w.chain.Entries()
			k := w.mark
			k.Synced = entries[len(entries)-1].ID
			marks[id] = k
			return err
		})
	}
	if len(marks) == 0 || !m.sync(ctx) {
		return
	}
	for id, k := range marks {
		m.tend(ctx, id, func(_ context.Context, w *slot) error {
			if k.Copy != w.mark.Copy || !m.isLoaded(id) {
				return nil
			}
			w.mark = k
			return m.disk.writeMark(id, k)
		})
	}
}

// sync reports whether the checkouts' file system has been synced before ctx has ended.
func (m *Manager) sync(ctx context.Context) bool {
	done := make(chan error, 1)
	go func() { done <- m.o.Sync(m.disk.path()) }()
	select {
	case err := <-done:
		m.warn("", "cannot sync the checkouts", err)
		return err == nil
	case <-ctx.Done():
		return false
	}
}
