//go:build slow

package cluster

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// Each of these starts a cluster of its own, and checks what it prints.
func TestTheDemoAndTheBenchmarksRunClusters(t *testing.T) {
	const once = " --rounds 1 --warm-up 1"
	for line, want := range map[string]string{
		"demo --cluster --sessions 3":                         "All 10 claims held",
		"bench turns --nodes 4 --sessions 4 --turns 2" + once: "troupe, 4 nodes",
		"bench handover --sessions 6" + once:                  "until a turn goes on max",
	} {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			rig.Contains(t, rig.New(t).Troupe(strings.Fields(line)...).Exits(0).Stdout(), want)
		})
	}
}
