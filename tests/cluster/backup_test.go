//go:build slow

package cluster

import (
	"net/http"
	"os"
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
	member := s.Member("ada")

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
	member.Call(http.StatusOK, "GET", "/api/troupe/me", nil)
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

func TestAClustersBackupHoldsItsWorkspaces(t *testing.T) {
	const state = "cksum large; git log --format=%H; git status --short"
	s := newFixture(t, longLease...)
	s.Model.Script(nil)
	nodes, file := s.startAll(), filepath.Join(s.Home, "troupe.backup")
	workspace := nodes[0].Via.Call(http.StatusOK, "POST", "/api/troupe/workspace", rig.Object{"repository": s.Dir})
	body := rig.Object{"id": "ses_managed", "location": rig.Object{"directory": workspace.Get("data.directory").Str}}
	session := s.Session(s.Call(http.StatusOK, "POST", "/api/session", body).Get("data.id").Str)
	session.Run("head -c 5000000 /dev/urandom > large")
	want := session.Run(state)
	rig.Contains(t, want, "5000000 large")

	rig.Contains(t, s.troupe(s.Others(s.Owner(session))[0], "backup", file), "1 workspace")
	for _, n := range nodes {
		n.Process().Kill()
		n.Wipe()
	}
	rig.Must(t, os.RemoveAll(filepath.Join(s.Dir, ".git")))
	s.Troupe("restore", "--data", nodes[1].Data, file).Exits(0)
	nodes[1].Flags = []string{"--move-in"}
	s.startAll()
	rig.Equal(t, "the files", session.Run(state), want)
	rig.Contains(t, s.troupe(nodes[2], "verify"), "1 workspace", "no damage")
}
