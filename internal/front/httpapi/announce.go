package httpapi

import (
	"maps"
	"slices"
	"sync"

	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
)

// maxRecentDirectories limits each user's directories that get an event when the models change.
const maxRecentDirectories = 256

// recentDirectories holds the directories that each user has asked about most recently.
type recentDirectories struct {
	mu     sync.Mutex
	byUser map[string][]string
}

func (a *recentDirectories) add(user, directory string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.byUser == nil {
		a.byUser = map[string][]string{}
	}
	others := slices.DeleteFunc(a.byUser[user], func(d string) bool { return d == directory })
	a.byUser[user] = slices.Insert(others[:min(len(others), maxRecentDirectories-1)], 0, directory)
}

func (a *recentDirectories) of(user string) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.byUser[user])
}

func (a *recentDirectories) users() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Collect(maps.Keys(a.byUser))
}

// announce tells this node's subscribers which of their lists are out of date.
func (s *Server) announce(c directory.Change) {
	if c.Server == "" {
		for _, user := range s.recentDirectories.users() {
			s.announceModels(user)
		}
		return
	}
	data := protocol.MCPData{Server: c.Server}
	s.publishLiveEvents([]liveEvent{
		newLiveEvent(c.Scope, protocol.EventMCPStatus, data),
		newLiveEvent(c.Scope, protocol.EventMCPResources, data),
	})
}

// announceModels tells a user's subscribers on this node that the models have changed. They have
// everywhere, but a client ignores the event unless it names the directory where it listed them.
func (s *Server) announceModels(user string) {
	for _, directory := range s.recentDirectories.of(user) {
		at := identity.Scope{User: user, Directory: directory}
		s.publishLiveEvents([]liveEvent{
			newLiveEvent(at, protocol.EventProviders, none{}),
			newLiveEvent(at, protocol.EventModels, none{}),
		})
	}
}
