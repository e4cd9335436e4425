//go:build slow && !race

package tests

import (
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// The race detector multiplies the memory that a host uses, so it leaves this test out.
func TestLargePromptsAndStalledClientsStayWithinMemory(t *testing.T) {
	s := rig.New(t)
	s.UseSingleNode("the cluster has a test of its own")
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
	h.CheckPeakMemory(1024)
}
