//go:build slow

package cluster

import (
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestLargePromptsStayWithinMemory(t *testing.T) {
	s := rig.New(t)
	s.NeedTrueMemory()
	c := s.NewCluster()
	c.Start()
	s.SendLargePrompts(16)
	for _, n := range c.Nodes() {
		n.Process().StaysUnder(1024)
	}
}
