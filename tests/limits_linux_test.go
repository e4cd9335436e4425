//go:build slow

package tests

import (
	"crypto/rand"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestConnectionsLeaveFilesForTheJournal(t *testing.T) {
	var limit unix.Rlimit
	rig.Must(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	if limit.Max < 4096 {
		t.Skip("this process may not open enough connections")
	}
	s := rig.New(t)
	s.UseSingleNode("it limits one process")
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
