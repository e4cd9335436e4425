package plugins

import (
	"cmp"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

// Status describes a plugin. It is active if it has no Failure.
type Status struct {
	// ID is empty if the plugin has never loaded.
	ID      string
	Source  Source
	RPC     bool
	Failure *Failure
}

// Source says where a plugin comes from.
type Source struct {
	// Type is "sdk", "builtin", "local" with a path as Target, or "package".
	Type, Target string
}

// Failure is why a plugin is not active. Ref finds it in the log.
type Failure struct{ Message, Ref string }

func (l *Location) list() (list []Status) {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.slots {
		g := s.running()
		list = append(list, Status{
			ID:      s.ID,
			Source:  s.source,
			RPC:     g != nil && len(g.rpcs) > 0,
			Failure: s.failed(),
		})
	}
	return list
}

// Health describes the plugins of all directories that have them loaded.
type Health struct {
	// Processes counts the scripts that are running.
	Processes int
	// Restarts counts the attempts to start a crashed plugin again.
	Restarts int
	Failed   []session.FailedPlugin
}

// Health returns the current state. It neither loads plugins nor waits for them.
func (m *Manager) Health() Health {
	m.mu.RLock()
	locations := slices.SortedFunc(maps.Values(m.locations), func(a, b *Location) int {
		return cmp.Or(cmp.Compare(a.at.Directory, b.at.Directory), cmp.Compare(a.at.User, b.at.User))
	})
	m.mu.RUnlock()
	h := Health{Restarts: int(m.restarts.Load())}
	for _, l := range locations {
		l.addHealth(&h)
	}
	return h
}

// maxListedFailures bounds what one node adds to the list of what needs a person.
const maxListedFailures = 25

// Failed returns up to maxListedFailures of the failed plugins that a caller sees, guards first,
// each labelled with node.
func (m *Manager) Failed(caller identity.Caller, node string) []session.FailedPlugin {
	var guards, others []session.FailedPlugin
	for _, failed := range m.Health().Failed {
		if !caller.Sees(failed.User) {
			continue
		}
		failed.Node = node
		if failed.Guard {
			guards = append(guards, failed)
		} else {
			others = append(others, failed)
		}
	}
	all := slices.Concat(guards, others)
	return all[:min(len(all), maxListedFailures)]
}

func (l *Location) addHealth(h *Health) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.slots {
		if s.running() != nil && s.code != "" {
			h.Processes++
		}
		if f := s.failed(); f != nil {
			h.Failed = append(h.Failed, session.FailedPlugin{
				Plugin:     s.name(),
				Directory:  l.at.Directory,
				User:       l.scope.User,
				Error:      f.Message,
				Guard:      s.missesGuard(beforeHook) || s.missesGuard(permissionHook) || s.missesGuard(shellHook),
				Restarting: s.crash != nil || s.crashedLoading(),
			})
		}
	}
}
