//go:build slow && !race

package cluster

import (
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// The race detector multiplies the memory that a host uses, so it leaves this test out.
func TestLargePromptsStayWithinMemory(t *testing.T) {
	s := rig.New(t)
	c := s.NewCluster()
	c.Start()
	s.SendLargePrompts(16)
	for _, n := range c.Nodes() {
		n.Process().CheckPeakMemory(1024)
	}
}
