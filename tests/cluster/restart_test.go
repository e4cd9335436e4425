//go:build slow

package cluster

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestANodeKeepsItsCommandsThroughUpgradesAndACrash(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Config["lifecycle"] = rig.Object{"reattach": "5m"}
	// A worker's restart causes no election, so it is back at once.
	worker := s.Add()
	voter := s.startAll()[0]
	var working []rig.Session
	for _, n := range []*rig.Node{worker, voter} {
		session := s.sessionOn(n)
		session.Prompt(gated(session.ID))
		s.AwaitFile(session.ID)
		working = append(working, session)
	}

	upgraded := make(chan struct{})
	var clients sync.WaitGroup
	path := "/api/session/" + s.sessionOn(worker).ID
	clients.Go(func() { s.keepRenaming(worker, path, upgraded) })
	worker.Process().Upgrade()
	worker.AwaitReady()
	close(upgraded)
	clients.Wait()

	voter.Process().Upgrade()
	s.startAll()
	worker.Process().Kill()
	s.startAll()
	for i, n := range []*rig.Node{worker, voter} {
		session := working[i]
		rig.Equal(t, "the owner", s.Owner(session).Addr, n.Addr)
		s.Write("gate-"+session.ID, "open")
		session.AwaitHistory(toolHistory(gated(session.ID)))
		rig.Equal(t, "the effects", s.Read(session.ID), "ran\n")
	}
}

// keepRenaming writes to a session through one node until stop is closed. No request may fail
// because that node restarts, though a slow log may still refuse one.
func (s *fixture) keepRenaming(via *rig.Node, path string, stop <-chan struct{}) {
	for i := 0; ; i++ {
		reply, err := via.Via.Try("PATCH", path, rig.Object{"title": fmt.Sprint("Title ", i)})
		restarting := reply.Header.Get("Troupe-Draining") != "" || strings.Contains(reply.Raw, "not joined")
		if err != nil || restarting {
			s.t.Errorf("a request through %s got %d %s: %v", via.Addr, reply.Status, reply.Raw, err)
			return
		}
		select {
		case <-stop:
			return
		default:
		}
	}
}
