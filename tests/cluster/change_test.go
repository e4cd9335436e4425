//go:build slow

package cluster

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

// checkRetried checks a turn whose stalled step was handed over. Its first text is
// kept if that had come by then.
func checkRetried(t *testing.T, s rig.Session) {
	t.Helper()
	s.Await("idle")
	_, history, _ := strings.Cut(strings.Replace(s.History(), partialReply+" | ", "", 1), " | ")
	rig.Equal(t, "the turn that was handed over", history, "Done. | succeeded")
}

func TestAJoinADrainAndRestartsFailNoTurn(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Config["lifecycle"] = rig.Object{"drain": "1h"}
	voters := s.startAll()
	// across keeps a tool and a model step under way on n through a change, which
	// calls endTool once the step has moved.
	across := func(name string, n *rig.Node, change func(endTool func())) {
		working, thinking := s.sessionOn(n), s.sessionOn(n)
		working.Prompt(gated(name))
		s.AwaitFile(name)
		thinking.Prompt("think " + name)
		s.awaitStall("think " + name)
		change(func() {
			s.awaitRetry("think " + name)
			s.Write("gate-"+name, "")
		})
		working.AwaitHistory(toolHistory(gated(name)))
		checkRetried(t, thinking)
		noFailedTurn(t, working)
		rig.Equal(t, "the effects across "+name, s.Read(name), "ran\n")
	}

	worker := s.Add()
	across("drain", voters[0], func(endTool func()) {
		s.startAll() // The worker joins.
		drain := s.Troupe("cluster", "drain", voters[0].Addr, "--server", voters[1].URL)
		worker.AwaitState(voters[0], "draining")
		endTool()
		drain.Exits(0)
		worker.AwaitState(voters[0], "drained")
	})
	for range 10 {
		if s.Owner(s.Session(voters[1].Via.NewSession().ID)) == voters[0] {
			t.Fatal("a drained node was given a session")
		}
	}
	worker.AwaitView("itself as a worker", func(view gjson.Result) bool {
		return view.Get(`nodes.#(voter==false)#.address`).Raw == fmt.Sprintf("[%q]", worker.Addr)
	})
	rig.Equal(t, "the worker's replica", bytesIn(filepath.Join(worker.Data, "cluster", "replica")), 0)
	voters[0].Stop()

	for i, n := range s.Nodes()[1:] {
		s.startAll()
		across(fmt.Sprint("restart", i), n, func(endTool func()) {
			n.Process().Signal(syscall.SIGTERM)
			endTool()
			n.Process().Exits(0)
		})
	}
}

func TestADrainWaitsForToolsUntilItsDeadlineAndNamesWhatItKills(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Config["lifecycle"] = rig.Object{"drain": "0s"} // This is for a shutdown alone.
	nodes := s.startAll()
	built, stuck, serving := s.sessionOn(nodes[0]), s.sessionOn(nodes[0]), s.sessionOn(nodes[0])
	built.Prompt(gated("build"))
	stuck.Prompt(gated("stuck"))
	serving.Prompt("run sleep 600 >/dev/null 2>&1 &")
	s.AwaitFile("build")
	s.AwaitFile("stuck")
	serving.Await("idle")

	patient := s.Troupe("cluster", "drain", nodes[0].Addr, "--server", nodes[1].URL)
	rig.Until(t, "the drain shows what it waits for", func() bool {
		return strings.Contains(patient.Stderr(), built.ID) && strings.Contains(patient.Stderr(), "gate-stuck")
	})
	s.Write("gate-build", "")
	built.AwaitHistory(toolHistory(gated("build")))
	rig.Equal(t, "the drain has ended", patient.Ended(), false)

	report := s.troupe(nodes[2], "cluster", "drain", nodes[0].Addr, "--deadline=1ms", "--format=json")
	rig.Equal(t, "the state", gjson.Get(report, "state").Str, "drained")
	rig.Equal(t, "what was killed", gjson.Get(report, "killed.#.sessionID").Raw, fmt.Sprintf("[%q,%q]", serving.ID, stuck.ID))
	rig.Contains(t, patient.Exits(0).Stdout(), "is drained",
		"background job: "+serving.ID+"  shell  sleep 600", "running tool: "+stuck.ID+"  shell  echo ran >> stuck")
	stuck.Await("unknown")
	noFailedTurn(t, built)
}

func TestASingleNodesDataMovesIn(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	s := fixtureOf(t, site, nil)
	s.Config["permissions"] = []rig.Object{{"action": "shell", "resource": "touch *", "effect": "ask"}}
	single := site.Serve()
	edited, asking, thinking := s.NewSession(), s.NewSession(), s.NewSession()
	edited.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_edit", "text": "run echo changed > add.sh"})
	edited.Await("idle")
	messages := edited.Messages().Raw
	asking.Prompt("run touch approved")
	asking.Await("waiting")
	thinking.Prompt("think on")
	s.awaitStall("think on")
	single.Stop()

	s.Cluster = site.NewCluster(longLease...)
	first := s.Nodes()[0] // It has the single node's folder.
	rig.Contains(t, first.Start().Exits(1).Stderr(), "--move-in")
	first.Flags = []string{"--move-in"}
	s.startAll()
	s.awaitRetry("think on")
	first.Stop()
	first.Wipe()

	rig.Equal(t, "the sessions", s.Call(http.StatusOK, "GET", "/api/session", nil).Get("data.#").Int(), 3)
	rig.Equal(t, "the messages", edited.Messages().Raw, messages)
	checkRetried(t, thinking)
	answer(asking, "once")
	asking.AwaitHistory(toolHistory("run touch approved"))
	edited.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_edit", "files": true})
	rig.Contains(t, s.Read("add.sh"), "$1 - $2")
}

func TestDeletionFreesSpaceOnEveryNode(t *testing.T) {
	const prompts, each = 8, 1 << 20
	s := newFixture(t, longLease...)
	nodes := s.startAll()
	// The messages of the log, as opposed to the journal by which replicas agree on them.
	stored := func(n *rig.Node) int64 {
		return bytesIn(filepath.Join(n.Data, "cluster", "replica", "jetstream", "$G"))
	}
	copied := func(n *rig.Node) (total int64) { // Pebble's logs are of a fixed size.
		tables, _ := filepath.Glob(filepath.Join(n.Data, "cluster", "copy", "journal", "*.sst"))
		for _, table := range tables {
			total += bytesIn(table)
		}
		return total
	}
	session := s.NewSession()
	session.Prompt("run echo changed > add.sh")
	session.Await("idle")
	for i := range prompts {
		noise := make([]byte, each)
		_, _ = rand.Read(noise)
		text := base64.StdEncoding.EncodeToString(noise)
		session.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": fmt.Sprint("msg_", i), "text": text, "resume": false})
	}
	for _, n := range nodes {
		rig.Until(t, n.Addr+" holds the session", func() bool { return stored(n) >= prompts*each })
	}
	owner := s.Owner(session)
	rig.Until(t, "the owner's copy holds the session", func() bool { return copied(owner) >= prompts*each/2 })
	snapshots := filepath.Join(s.Dir, ".git", "troupe")
	rig.Equal(t, "there are snapshots", bytesIn(snapshots) > 0, true)

	session.Call(http.StatusNoContent, "DELETE", "", nil)
	for _, n := range nodes {
		rig.Until(t, n.Addr+" has freed the space", func() bool { return stored(n) < prompts*each/2 && copied(n) < each })
	}
	rig.Until(t, "the snapshots are gone", func() bool { return bytesIn(snapshots) == 0 })
}

// bytesIn adds up the files beneath dir, which may change meanwhile.
func bytesIn(dir string) (total int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return nil
	})
	return total
}

func TestASessionRunsOnlyWhereItsDirectoryIs(t *testing.T) {
	rig.NeedNamespaces(t)
	s := newFixture(t, longLease...)
	s.Write("disk/work/name", "on the disk")
	directory := filepath.Join(s.Dir, "disk", "work")
	nodes := s.Nodes()
	holder := nodes[2]
	nodes[0].Hidden, nodes[1].Hidden = filepath.Dir(directory), filepath.Dir(directory)
	s.startAll()

	var session rig.Session
	for i := range 6 {
		id := fmt.Sprint("ses_", i)
		nodes[i%len(nodes)].Via.Call(http.StatusOK, "POST", "/api/session", rig.Object{"id": id, "location": rig.Object{"directory": directory}})
		session = s.Session(id)
		session.Prompt("run cat name >> seen")
		session.AwaitHistory(toolHistory("run cat name >> seen"))
		rig.Equal(t, "the owner", s.Owner(session).Addr, holder.Addr)
	}
	rig.Equal(t, "what the tools saw", s.Read("disk/work/seen"), strings.Repeat("on the disk", 6))

	// A node without the directory streams the file from the one that has it.
	large := strings.Repeat("0123456789", 4<<20)
	s.Write("disk/work/large", large)
	file := nodes[0].Via.Call(http.StatusOK, "GET", "/api/fs/read/large?location[directory]="+url.QueryEscape(directory), nil)
	rig.Equal(t, "the forwarded file is whole", file.Raw == large, true)

	holder.Stop()
	session.Prompt("think on")
	rig.Until(t, "the session says what it waits for", func() bool {
		return strings.Contains(session.Status().Get("reason").Str, directory)
	})
	rig.Equal(t, "the model was asked", s.model.stall("think on").hold != nil, false)
	s.startAll()
	s.awaitStall("think on")()
	rig.Contains(t, session.Await("idle").Get("node").Str, holder.Addr)
	noFailedTurn(t, session)
}
