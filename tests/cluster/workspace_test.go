//go:build slow

package cluster

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// workspaceOn makes a workspace whose home is n, and returns its directory.
func (s *fixture) workspaceOn(n *rig.Node) string {
	s.t.Helper()
	return n.Via.Call(http.StatusOK, "POST", "/api/troupe/workspace", rig.Object{"repository": s.Dir}).Get("data.directory").Str
}

func (s *fixture) sessionIn(directory string) rig.Session {
	s.t.Helper()
	reply := s.Call(http.StatusOK, "POST", "/api/session", rig.Object{"location": rig.Object{"directory": directory}})
	return s.Session(reply.Get("data.id").Str)
}

// fileIn reads a file of a workspace through a node.
func fileIn(n *rig.Node, directory, name string) string {
	return n.Via.Text("/api/fs/read/" + name + "?location[directory]=" + url.QueryEscape(directory))
}

func TestADrainHandsEachWorkspaceOverOnceItsOwnToolsHaveEnded(t *testing.T) {
	s := newFixture(t, longLease...)
	nodes := s.startAll()
	leaving := nodes[0]
	busy, quiet := s.workspaceOn(leaving), s.workspaceOn(leaving)
	builder, neighbour, thinker := s.sessionIn(busy), s.sessionIn(busy), s.sessionIn(quiet)
	for _, session := range []rig.Session{builder, neighbour, thinker} {
		rig.Equal(t, "the node of a workspace's session", s.Owner(session).Addr, leaving.Addr)
	}
	builder.Prompt(gated("build"))
	rig.Until(t, "the build shows through another node", func() bool { return fileIn(nodes[1], busy, "build") == "ran\n" })
	rig.Must(t, os.WriteFile(filepath.Join(quiet, "note"), []byte("by a person\n"), 0o600))
	neighbour.Prompt("think beside the build")
	thinker.Prompt("think elsewhere")
	s.awaitStall("think beside the build")
	s.awaitStall("think elsewhere")

	s.Call(http.StatusNoContent, "POST", "/api/troupe/cluster/drain", rig.Object{"node": leaving.Addr})
	rig.Until(t, "the quiet workspace's turn ends on another node", func() bool { return strings.HasSuffix(thinker.History(), "succeeded") })
	rig.Equal(t, "the person's note", fileIn(nodes[1], quiet, "note"), "by a person\n")
	rig.Contains(t, neighbour.Await("waiting").Get("reason").Str, "still on a node that is draining")

	rig.Must(t, os.WriteFile(filepath.Join(busy, "gate-build"), nil, 0o600))
	leaving.AwaitState(leaving, "drained")
	for _, session := range []rig.Session{builder, neighbour} {
		session.Await("idle")
		noFailedTurn(t, session)
	}
	rig.Equal(t, "the neighbour's node", s.Owner(neighbour).Addr, s.Owner(builder).Addr)
	leaving.Stop()
	leaving.Wipe()
	rig.Equal(t, "the build's file", fileIn(nodes[2], busy, "build"), "ran\n")
}

func TestFiftyTasksEndAsFiftyBranchesThroughALostNode(t *testing.T) {
	const count, beforeKill = 50, 10
	s := newFixture(t)
	s.Model.Script(replyToTask)
	origin := filepath.Join(s.Home, "origin.git")
	s.Git("clone", "--quiet", "--bare", "--config", "core.logAllRefUpdates=always", ".", origin)
	nodes := s.startAll()
	var tasks []rig.Object
	for i := range count {
		tasks = append(tasks, rig.Object{"id": fmt.Sprint(i), "prompt": fmt.Sprint("task ", i), "push": fmt.Sprint("task/", i)})
	}
	batch := rig.Object{"id": "night", "tasks": tasks, "parallel": 9, "defaults": rig.Object{"repository": origin}}
	progress := func(field string) int64 {
		return s.Call(http.StatusOK, "GET", "/api/troupe/batch/night", nil).Get("data." + field).Int()
	}
	s.Call(http.StatusOK, "POST", "/api/troupe/batch", batch)
	rig.Until(t, "the first tasks are done", func() bool { return progress("succeeded") >= beforeKill })
	nodes[0].Process().Kill()
	nodes[0].Wipe()

	for done := int64(beforeKill); done < count; done += beforeKill {
		rig.Until(t, "more tasks end", func() bool { return progress("succeeded")+progress("failed") >= done+beforeKill })
	}
	// A call that was running on the lost node is in doubt, and its task waits for a person.
	for _, task := range s.Call(http.StatusOK, "GET", "/api/troupe/task?batch=night", nil).Get(`data.#(outcome!="succeeded")#`).Array() {
		rig.Equal(t, "the cause in "+task.Raw, task.Get("failure.type").Str, "unknown")
	}
	batch["retryFailed"] = true
	s.Call(http.StatusOK, "POST", "/api/troupe/batch", batch)
	rig.Until(t, "all tasks have succeeded", func() bool { return progress("succeeded") == count })

	for i := range count {
		branch := fmt.Sprint("task/", i)
		rig.Equal(t, "the work on "+branch, s.Git("-C", origin, "show", branch+":work"), fmt.Sprintf("task %d, call 0\ntask %[1]d, call 1\n", i))
		rig.Equal(t, "the pushes of "+branch, strings.Count(s.Git("-C", origin, "reflog", branch), "\n"), 1)
	}
}

// replyToTask adds two lines to a file, in two calls. It repeats a call that is in doubt only
// if the file lacks its line, as a careful model would.
func replyToTask(r *scripted.Request) scripted.Reply {
	var task, guard string
	done := 0
	for _, m := range r.Messages {
		switch {
		case m.Role == "user" && task == "":
			task = m.Text
		case m.Role == "tool" && strings.HasPrefix(m.Text, "added"):
			done++
			guard = ""
		case m.Role == "tool":
			guard = `grep -qxF "$line" work || `
		}
	}
	if done == 2 {
		return scripted.Say("Done.")
	}
	return rig.Shell(fmt.Sprintf(`line='%s, call %d'; { %secho "$line" >> work; } 2>/dev/null; echo added`, task, done, guard))
}
