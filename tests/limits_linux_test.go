//go:build slow

package tests

import (
	"crypto/rand"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestLargePromptsAndStalledClientsStayWithinMemory(t *testing.T) {
	s := rig.New(t)
	s.NeedSingleNode("the cluster has a test of its own")
	s.NeedTrueMemory()
	h := s.Serve()
	s.SendLargePrompts(16)

	session, body := s.NewSession(), make([]byte, 30<<20)
	var stalled sync.WaitGroup
	for range 40 {
		conn := s.Dial("POST /api/session/"+session.ID+"/prompt", len(body)+1)
		stalled.Go(func() { _, _ = conn.Write(body) }) // The host may hang up.
	}
	session.Prompt(strings.Repeat("a small one ", 10_000))
	session.Call(200, "POST", "/interrupt", nil)
	stalled.Wait()
	h.StaysUnder(1024)
}

func TestConnectionsLeaveFilesForTheJournal(t *testing.T) {
	var limit unix.Rlimit
	rig.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	if limit.Max < 4096 {
		t.Skip("this process may not open enough connections")
	}
	s := rig.New(t)
	s.NeedSingleNode("it limits one process")
	s.Model.Script(func(*scripted.Request) scripted.Reply { return scripted.Say("done") })
	s.ServeWithFileLimit(1024)
	session := s.NewSession()
	for _, line := range []string{"", "GET /api/event"} {
		for range 1100 {
			s.Dial(line, 0)
		}
		s.CloseIdleConnections()
		// Each of these fills a memtable, so the journal must open new files.
		for range 5 {
			session.Call(200, "POST", "/prompt", rig.Object{"text": strings.Repeat("x", 4<<20) + rand.Text(), "resume": false})
		}
	}
	session.Prompt("go")
	session.Await("idle")
	s.Call(429, "GET", "/api/event", nil)
}
