package plugins

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/plugin"
)

const (
	// maxLocations bounds the directories whose plugins are loaded at once. At the
	// limit, the one that has been idle longest is unloaded.
	maxLocations = 1024
	// minIdle is how long a directory must be unused before it gives up its processes.
	minIdle = 5 * time.Second
	// roomTimeout is how long a directory waits for room for its processes.
	roomTimeout = 30 * time.Second
	roomPoll    = 50 * time.Millisecond
)

// errReleased ends a location whose plugins load again at their next use.
var errReleased = errors.New("the directory's plugins were unloaded")

// Directories returns the directories whose plugins are loaded.
func (m *Manager) Directories() []string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var directories []string
	for scope := range m.locations {
		directories = append(directories, scope.Directory)
	}
	return directories
}

// Release unloads a directory's plugins, for all users, until their next use. It leaves a user's
// loaded while a call into one of them is under way, and then reports false.
func (m *Manager) Release(directory string) (all bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all = true
	for scope, l := range m.locations {
		if scope.Directory == directory {
			all = l.release() && all
		}
	}
	return all
}

func (l *Location) release() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls > 0 {
		return false
	}
	l.cancel(errReleased)
	return true
}

// shareOf returns how much of a limit one user may take. The built-in admin may take all.
func shareOf(user string, limit int) int {
	if user == "" {
		return limit
	}
	return limit / 2
}

// makeRoom unloads an idle location if a user could not otherwise have one more. The caller holds the lock.
func (m *Manager) makeRoom(user string) error {
	own := 0
	for scope := range m.locations {
		if scope.User == user {
			own++
		}
	}
	atShare := own >= shareOf(user, maxLocations)
	if !atShare && len(m.locations) < maxLocations {
		return nil
	}
	evicted := m.evict(0, func(l *Location) bool { return !atShare || l.scope.User == user })
	if evicted == nil {
		return fmt.Errorf("%w: the plugins of %d directories are in use", session.ErrLimit, len(m.locations))
	}
	return nil
}

// evict unloads the location that has been idle longest, among those that eligible accepts.
// It returns nil if none has been idle for longer than atLeast. The caller holds the lock.
func (m *Manager) evict(atLeast time.Duration, eligible func(*Location) bool) *Location {
	var oldest *Location
	longest := atLeast
	for _, l := range m.locations {
		if idle := l.idleFor(); idle > longest && eligible(l) {
			oldest = l
			longest = idle
		}
	}
	if oldest != nil {
		oldest.cancel(errReleased)
		delete(m.locations, oldest.scope)
	}
	return oldest
}

// scriptsIn returns how many processes these entries can need at most.
func (m *Manager) scriptsIn(entries []config.Plugin) int {
	scripts := map[Source]bool{}
	for _, entry := range entries {
		selector := strings.HasPrefix(entry.Target, "-") || strings.HasSuffix(entry.Target, "*")
		own := slices.ContainsFunc(m.options.Plugins, func(p plugin.Plugin) bool { return p.ID == entry.Target })
		if selector || own {
			continue
		}
		if source := sourceOf(entry.Target); source.Type != "builtin" {
			scripts[source] = true
		}
	}
	return min(len(scripts), maxPlugins)
}

// reserve waits until the host has room for n processes of this location. It reserves them all
// at once: otherwise two directories that load together could each hold half of what they need.
func (l *Location) reserve(n int) error {
	limit := l.manager.options.MaxProcesses
	if n > limit {
		return fmt.Errorf("%w: the directory has %d plugins, and limits.plugin_processes is %d",
			session.ErrLimit, n, limit)
	}
	deadline := time.Now().Add(roomTimeout)
	for {
		err := l.manager.tryReserve(l, n)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if !await.Sleep(l.ctx, roomPoll) {
			return errClosed
		}
	}
}

// tryReserve reserves n processes for l if there is room. Otherwise it starts to unload idle
// locations to make room, and says which limit is in the way.
func (m *Manager) tryReserve(l *Location, n int) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	limit := m.options.MaxProcesses
	user := l.scope.User
	// One directory always fits the share, or else the user could work nowhere.
	if share := max(shareOf(user, limit), n); share < limit {
		fits := m.freeProcesses(share-n, func(other *Location) bool { return other != l && other.scope.User == user })
		if !fits {
			return fmt.Errorf("%w: this user's other directories are using their share of %d plugin processes (limits.plugin_processes)",
				session.ErrLimit, share)
		}
	}
	fits := m.freeProcesses(limit-n, func(other *Location) bool { return other != l })
	if !fits {
		return fmt.Errorf("%w: other directories are using all %d plugin processes (limits.plugin_processes)", session.ErrLimit, limit)
	}
	m.reserved[l] = n
	return nil
}

// freeProcesses reports whether the locations that count hold at most limit processes. If they
// hold more, it starts to unload the idle ones among them. The caller holds the lock.
func (m *Manager) freeProcesses(limit int, counts func(*Location) bool) (fits bool) {
	excess := -limit
	leaving := 0 // processes of locations that are being unloaded
	for l, held := range m.reserved {
		if !counts(l) {
			continue
		}
		excess += held
		if l.ctx.Err() != nil {
			leaving += held
		}
	}
	holdsProcesses := func(l *Location) bool { return counts(l) && l.ctx.Err() == nil && m.reserved[l] > 0 }
	for leaving < excess {
		evicted := m.evict(minIdle, holdsProcesses)
		if evicted == nil {
			break
		}
		leaving += m.reserved[evicted]
	}
	return excess <= 0
}
