package api

import (
	"context"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
)

// maxEchoes bounds the requests that wait for an echo. Past it, all are forgotten.
const maxEchoes = 4096

// echoes remembers whose lists have shown a subagent's request. A client drops a
// request only from the list of the session that an event names, so those
// sessions must announce the answer too.
type echoes struct {
	mu      sync.Mutex
	listers map[string][]string // by request
}

func (e *echoes) add(request, lister string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.listers == nil || len(e.listers) >= maxEchoes {
		e.listers = map[string][]string{}
	}
	if !slices.Contains(e.listers[request], lister) {
		e.listers[request] = append(e.listers[request], lister)
	}
}

func (e *echoes) take(request string) []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	listers := e.listers[request]
	delete(e.listers, request)
	return listers
}

// requestsOf returns the open requests of a session and of its subagents.
func (s *Server) requestsOf(ctx context.Context, id string) ([]session.Request, error) {
	status, err := s.host.Status(ctx, id)
	for _, r := range status.Requests {
		if r.Session != id {
			s.feed.echoes.add(r.ID, id)
		}
	}
	return status.Requests, err
}
