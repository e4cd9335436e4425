package httpapi

import (
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/front/protocol"
)

// maxRecentDirectories limits the directories that get an event when the models change.
const maxRecentDirectories = 256

// recentDirectories holds the directories whose models were listed most recently. Models are the
// same everywhere, but clients ignore an event about them unless it names their directory.
type recentDirectories struct {
	mu          sync.Mutex
	directories []string
}

func (a *recentDirectories) add(directory string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	others := slices.DeleteFunc(a.directories, func(d string) bool { return d == directory })
	a.directories = slices.Insert(others[:min(len(others), maxRecentDirectories-1)], 0, directory)
}

func (a *recentDirectories) list() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.directories)
}

// announce tells subscribers which of their lists are out of date.
func (s *Server) announce(c directory.Change) {
	var burst frames
	add := func(directory string, data any, kinds ...string) {
		at := session.Event{Directory: directory, Time: session.Millis(time.Now().UnixMilli())}
		for _, kind := range kinds {
			burst.addEvent(at, apiEvent{id: ids.New("evt_"), kind: kind, data: data})
		}
	}
	if c.Server != "" {
		add(c.Directory, protocol.MCPData{Server: c.Server}, protocol.EventMCPStatus, protocol.EventMCPResources)
	} else {
		for _, directory := range s.recentDirectories.list() {
			add(directory, none{}, protocol.EventProviders, protocol.EventModels)
		}
	}
	s.feed.append(&burst)
}
