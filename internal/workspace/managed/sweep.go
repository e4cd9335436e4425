package managed

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	// Sweeps are half of workspaces.idle apart, within these bounds, while there is anything to look after.
	minSweepPause = 100 * time.Millisecond
	maxSweepPause = 10 * time.Second
	// restartGrace is the least time that an earlier host's checkouts stay, unless workspaces.idle is less.
	restartGrace = 10 * time.Minute
	// claimGrace is how long a creation may take to claim its workspace before another node erases it.
	claimGrace = 10 * time.Second
	// mirrorIdle is how long an unused mirror stays if workspaces.idle is off.
	mirrorIdle = 24 * time.Hour
	// staleFor is how long a copy stays that was set aside.
	staleFor = 7 * 24 * time.Hour
)

// Wake starts a sweep soon, such as after a node has left. It does not block.
func (m *Manager) Wake() { m.sweepNow.Raise() }

// Run looks after this node's disk, and finishes what crashes have left, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	pause := min(max(cmp.Or(m.o.Config.Workspaces.Idle, mirrorIdle)/2, minSweepPause), maxSweepPause)
	for ctx.Err() == nil {
		stopTimer := func() bool { return false }
		more := m.sweep(ctx)
		if more {
			stopTimer = m.o.Clock.AfterFunc(pause, m.Wake)
		}
		select {
		case <-m.sweepNow:
		case <-ctx.Done():
		}
		stopTimer()
	}
}

// sweep reports whether there is anything left to look after.
func (m *Manager) sweep(ctx context.Context) (more bool) {
	if m.o.Node.Membership.Ready() != nil {
		return true
	}
	unfinished, err := m.table.List(record.Query{Scope: scopeUnfinished})
	m.warn("", "cannot list unfinished workspaces", err)
	for _, r := range unfinished {
		m.warn(r.ID, "cannot erase an unfinished workspace", m.finish(ctx, r.Value))
	}
	copies := m.copies()
	for _, id := range copies {
		idle := m.idleTime()
		m.tend(ctx, id, m.audit)
		if idle > 0 {
			m.tend(ctx, id, func(ctx context.Context, w *slot) error { return m.evict(ctx, w, idle) })
		}
	}
	m.rest(ctx, copies)
	m.warn("", "cannot empty the workspaces' trash", m.disk.emptyTrash())
	aside := m.sweepAside()
	mirrors := m.sweepMirrors(ctx)
	return err != nil || len(unfinished)+len(copies)+aside+mirrors > 0
}

// tend runs upkeep on a workspace that nobody has locked.
func (m *Manager) tend(ctx context.Context, id string, work func(context.Context, *slot) error) {
	w := m.use(id)
	defer m.done(w)
	err := m.unlessLocked(ctx, w, func(ctx context.Context) error { return work(ctx, w) })
	if ctx.Err() == nil {
		m.warn(id, "cannot look after a checkout", err)
	}
}

// warn logs an error of upkeep, if there is one that will not pass by itself.
func (m *Manager) warn(id, message string, err error) {
	if ignore(err, context.Canceled, errClosing, port.ErrMoved) != nil {
		m.o.Log.Warn(message, zap.String("workspace", id), zap.Error(err))
	}
}

// finish erases a workspace that a crash has left half made or half deleted.
func (m *Manager) finish(ctx context.Context, s stored) error {
	if !m.o.Node.Ownership.Favoured(s.ID) {
		return nil
	}
	w := m.use(s.ID)
	defer m.done(w)
	if s.State == session.WorkspaceDeleting {
		return m.finishDeletion(ctx, w)
	}
	if !m.isHome(s.ID) && m.o.Clock.Now().Sub(s.Created.Time()) < claimGrace {
		return nil
	}
	// A creation that is under way has the lock.
	return m.unlessLocked(ctx, w, func(ctx context.Context) error {
		if _, _, err := m.claimUnfinished(ctx, w); err != nil {
			return ignore(err, session.ErrUnknownWorkspace)
		}
		return m.eraseUnfinished(ctx, w, s.Attempt)
	})
}

// copies returns the workspaces that have anything on this disk, the longest unused first.
func (m *Manager) copies() []string {
	ids := slices.Concat(m.disk.checkouts(), m.disk.idsIn(marksFolder))
	slices.Sort(ids)
	ids = slices.Compact(ids)
	used := map[string]time.Time{}
	for _, id := range ids {
		w := m.use(id)
		m.mu.Lock()
		if w.used.IsZero() && w.users == 1 { // An earlier host has left it.
			w.onDisk = true
			w.used = m.lastUse(id)
		}
		used[id] = w.used
		m.mu.Unlock()
		m.done(w)
	}
	slices.SortFunc(ids, func(a, b string) int { return used[a].Compare(used[b]) })
	return ids
}

// lastUse estimates when an earlier host has last used a checkout. Its mark is rewritten when it comes to rest.
func (m *Manager) lastUse(id string) time.Time {
	age := time.Since(modified(m.disk.path(marksFolder, id)))
	return m.o.Clock.Now().Add(-max(0, min(age, m.o.Config.Workspaces.Idle-restartGrace)))
}

// audit removes a copy that is half made or half removed, that another node's has replaced, or
// whose workspace is deleted. It claims nothing.
func (m *Manager) audit(ctx context.Context, w *slot) error {
	if m.isLoaded(w.id) {
		return nil
	}
	head, err := m.o.Node.Journal.Head(w.id)
	if err != nil {
		return err
	}
	k := m.disk.readMark(w.id)
	if k.Copy == "" || !m.disk.has(w.id) || head.Erased {
		return m.clear(ctx, w)
	}
	if head == w.audited && head.Next > 0 || m.isHome(w.id) {
		return nil
	}
	entries, err := m.o.Checkpoints.Entries(w.id)
	if ignore(err, session.ErrNotFound) != nil {
		return err
	}
	if k.Copy == lastOf(entries).Copy {
		w.audited = head
		return nil
	}
	_, err = m.discard(ctx, w, entries)
	return err
}

// sweepAside removes the copies that have been aside for long or are deleted, and returns how many are left.
func (m *Manager) sweepAside() (left int) {
	for _, id := range m.disk.idsIn(staleFolder) {
		head, _ := m.o.Node.Journal.Head(id) // If it cannot be read, the copy stays.
		if !head.Erased && time.Since(modified(m.disk.path(staleFolder, id))) < staleFor {
			left++
			continue
		}
		m.warn(id, "cannot remove a stale copy", m.disk.removeAside(id))
	}
	return left
}

// sweepMirrors frees the mirrors and the pristine snapshots that are not used, and returns how many there were.
func (m *Manager) sweepMirrors(ctx context.Context) (found int) {
	folder := filepath.Join(m.o.DataDir, mirror.Folder)
	cutoff := time.Now().Add(-cmp.Or(m.idleTime(), mirrorIdle))
	keys := namesIn(folder)
	old := slices.DeleteFunc(slices.Clone(keys), func(key string) bool {
		return modified(filepath.Join(folder, key)).After(cutoff) && !m.mirrors.Ownerless(key)
	})
	if len(old) == 0 {
		return len(keys)
	}
	m.freeing.Lock()
	defer m.freeing.Unlock()
	keep, err := m.neededRepositories()
	if err == nil {
		for _, key := range old {
			if !slices.ContainsFunc(keep, func(r mirror.Repository) bool { return r.Key() == key }) {
				err = errors.Join(err, m.o.Snapshots.ForgetBase(ctx, key))
			}
		}
		err = errors.Join(err, m.mirrors.Sweep(keep, time.Since(cutoff)))
	}
	m.warn("", "cannot free unused mirrors", err)
	return len(keys)
}

// neededRepositories returns those of the checkouts, and those whose history is kept nowhere else.
func (m *Manager) neededRepositories() (needed []mirror.Repository, err error) {
	m.mu.Lock()
	for _, w := range m.slots {
		needed = append(needed, w.stored.Origin)
	}
	m.mu.Unlock()
	for _, id := range m.disk.idsIn(marksFolder) {
		needed = append(needed, m.disk.readMark(id).origin())
	}
	baseless, err := m.table.List(record.Query{Scope: scopeBaseless})
	for _, r := range baseless {
		needed = append(needed, r.Value.Origin)
	}
	return slices.DeleteFunc(needed, func(r mirror.Repository) bool { return r.URL == "" }), err
}
