//go:build slow

package cluster

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAClusterComesBackFromOneNodesBackup(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Config["permissions"] = []rig.Object{{"action": "shell", "resource": "touch *", "effect": "ask"}}
	nodes, file := s.startAll(), filepath.Join(s.Home, "troupe.backup")
	// The node that is asked has served neither session, nor the saved approval.
	done, busy := s.sessionOn(nodes[1]), s.sessionOn(nodes[1])
	direct := nodes[1].Via.Session(done.ID)
	direct.Prompt("run touch approved")
	answer(direct, "always")
	direct.AwaitHistory(toolHistory("run touch approved"))
	nodes[1].Via.Session(busy.ID).Prompt(gated("busy"))
	s.AwaitFile("busy")

	rig.Contains(t, s.troupe(nodes[2], "backup", file), "Saved")
	rig.Contains(t, s.troupe(nodes[0], "verify"), "no damage")
	s.Write("gate-busy", "open")
	busy.Await("idle")
	for _, n := range nodes {
		n.Process().Kill()
		n.Wipe()
	}

	s.Troupe("restore", "--data", nodes[0].Data, file).Exits(0)
	nodes[0].Flags = []string{"--move-in"}
	s.startAll()
	done.AwaitHistory(toolHistory("run touch approved"))
	rig.Contains(t, busy.Await("unknown").Get("reason").Str, "restored from a backup")
	done.Prompt("run touch approved")
	done.AwaitHistory(toolHistory("run touch approved") + " | " + toolHistory("run touch approved"))
	rig.Equal(t, "the effects", s.Read("busy"), "ran\n")
	rig.Contains(t, s.troupe(nodes[2], "verify"), "no damage")

	// Two nodes come back with retention, and one of them sees to it.
	s.Config["retention"] = rig.Object{"max_age": 1}
	for _, n := range nodes[1:] {
		n.Stop()
		s.startAll()
	}
	rig.Until(t, "the idle sessions are deleted", func() bool {
		return s.Call(http.StatusOK, "GET", "/api/session", nil).Get("data.#.id").Raw == `["`+busy.ID+`"]`
	})
	deleters := func() (n int) {
		for _, node := range nodes {
			n += min(1, strings.Count(node.Process().Stderr(), "older than retention.max_age"))
		}
		return n
	}
	rig.Until(t, "a node tells of it", func() bool { return deleters() > 0 })
	rig.Equal(t, "the nodes that deleted", deleters(), 1)
}
