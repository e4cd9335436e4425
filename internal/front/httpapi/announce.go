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

// maxAudience bounds the directories that are told of new models.
const maxAudience = 256

// audience holds the directories whose models were listed most recently. Models are the
// same everywhere, but clients ignore an event about them unless it names their directory.
type audience struct {
	mu          sync.Mutex
	directories []string
}

func (a *audience) add(directory string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	others := slices.DeleteFunc(a.directories, func(d string) bool { return d == directory })
	a.directories = slices.Insert(others[:min(len(others), maxAudience-1)], 0, directory)
}

func (a *audience) list() []string {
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
			burst.addNotice(at, notice{id: ids.New("evt_"), kind: kind, data: data})
		}
	}
	if c.Server != "" {
		add(c.Directory, protocol.MCPData{Server: c.Server}, protocol.EventMCPStatus, protocol.EventMCPResources)
	} else {
		for _, directory := range s.audience.list() {
			add(directory, none{}, protocol.EventProviders, protocol.EventModels)
		}
	}
	s.feed.append(&burst)
}
