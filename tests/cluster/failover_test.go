//go:build slow

package cluster

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/tests/internal/rig"
)

const endless = "run trap '' TERM; (setsid sleep 600 &); sleep 600"

func (s *fixture) sleepers() (n int) {
	for _, line := range s.Processes() {
		if strings.HasPrefix(line, "sleep 600") {
			n++
		}
	}
	return n
}

// runEndless starts a tool on n that ignores SIGTERM, and leaves an orphan.
func (s *fixture) runEndless(n *rig.Node) rig.Session {
	s.t.Helper()
	session := s.sessionOn(n)
	session.Prompt(endless)
	rig.Until(s.t, "the endless tool runs", func() bool { return s.sleepers() == 2 })
	return session
}

func TestAFrozenOwnerIsFenced(t *testing.T) {
	rig.NeedLinux(t)
	s := newFixture(t, "--max-skew=5s") // That is the keeper's time to act.
	nodes := s.startAll()
	owner, other := nodes[0], nodes[1].Via
	working, thinking := s.runEndless(owner), s.sessionOn(owner)
	thinking.Prompt("think on")
	release := s.awaitStall("think on")

	owner.Process().Signal(syscall.SIGSTOP)
	s.awaitRetry("think on")
	rig.Equal(t, "the frozen node's tools when another takes over", s.sleepers(), 0)
	other.Session(working.ID).Await("unknown")
	for _, n := range nodes[1:] {
		rig.Equal(t, "a successor found tools to end", strings.Contains(n.Process().Stderr(), "outlived the previous owner"), false)
	}
	other.Session(thinking.ID).AwaitHistory("user: think on | Done. | succeeded")
	before := len(other.Session(thinking.ID).Journal())

	// The old owner wakes to find its own reply complete, and its tool ended.
	release()
	owner.Process().Signal(syscall.SIGCONT)
	s.startAll()
	for _, n := range nodes {
		n.Via.Session(thinking.ID).AwaitHistory("user: think on | Done. | succeeded")
		rig.Equal(t, "the events at "+n.Addr, len(n.Via.Session(thinking.ID).Journal()), before)
		rig.Equal(t, "the tool's ends at "+n.Addr, n.Via.Session(working.ID).Count("tool.settled"), 1)
		n.Via.Session(working.ID).Await("unknown")
	}
	retriedAt := s.sessionOn(owner)
	retriedAt.Prompt("run true")
	retriedAt.AwaitHistory(toolHistory("run true"))
}

func TestALostNodesSessionsFollowTheRecoveryTable(t *testing.T) {
	rig.NeedLinux(t)
	s := newFixture(t)
	s.Config["lifecycle"] = rig.Object{"grace": "1h"}
	s.Config["permissions"] = []rig.Object{{"action": "shell", "resource": "touch *", "effect": "ask"}}
	lost := s.startAll()[2]

	edited := s.sessionOn(lost)
	edited.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_edit", "text": "run echo changed > add.sh"})
	edited.Await("idle")
	asleep := s.sessionOn(lost)
	asleep.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "say later", "resume": false})
	asking := s.sessionOn(lost)
	asking.Prompt("run touch approved")
	request := asking.Await("waiting").Get("requests").Raw
	cancelling := s.runEndless(lost)
	cancelling.Call(http.StatusOK, "POST", "/interrupt", nil)
	working := s.sessionOn(lost)
	working.Prompt(gated("effect"))
	s.AwaitFile("effect")
	thinking := s.sessionOn(lost)
	thinking.Prompt("think on")
	s.awaitStall("think on")
	thinking.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_next", "text": "say more", "delivery": "queue"})

	lost.Process().Kill()
	lost.Wipe()
	s.awaitRetry("think on") // Nothing has asked for the session.
	thinking.AwaitHistory("user: think on | Done. | user: say more | Done. | succeeded")
	s.Nodes()[0].AwaitState(lost, "down")

	working.Await("unknown")
	for _, n := range s.Others(lost) {
		rig.Equal(t, "a successor found tools to end", strings.Contains(n.Process().Stderr(), "outlived the previous owner"), false)
	}
	s.Troupe("session", "resume", working.ID).Exits(0)
	working.AwaitHistory("user: " + gated("effect") + " | shell error | failed | Done. | succeeded")
	rig.Equal(t, "the effects", s.Read("effect"), "ran\n")

	cancelling.Await("quarantined")
	cancelling.Call(http.StatusConflict, "POST", "/prompt", rig.Object{"text": "say no"})
	s.Troupe("session", "resume", "--release", cancelling.ID).Exits(0)
	cancelling.Await("idle")

	rig.Equal(t, "the request", asking.Await("waiting").Get("requests").Raw, request)
	answer(asking, "once")
	asking.AwaitHistory(toolHistory("run touch approved"))
	rig.Equal(t, "the admit-only session", asleep.Status().Get("[state,pending]").Raw, `["idle",1]`)

	// The lost node's snapshots are with the workspace.
	rig.Contains(t, edited.Call(http.StatusOK, "GET", "/diff", nil).Raw, "+changed")
	edited.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_edit", "files": true})
	rig.Contains(t, s.Read("add.sh"), "$1 - $2")

	// Its replacement gets the whole log, and can make a quorum with one other.
	s.startAll()
	s.Nodes()[0].Stop()
	rig.Contains(t, lost.Via.Session(thinking.ID).History(), "user: say more")
	lost.Via.Session(asleep.ID).Prompt("say now")
	rig.Contains(t, asleep.Await("idle").Raw, `"pending":0`)
}

func TestANodeOutsideTheSkewBoundOwnsNothing(t *testing.T) {
	// No delay on a slow machine comes near this bound.
	s := newFixture(t, "--lease=1m", "--max-skew=5m")
	nodes := s.Nodes()
	skewed := s.Add()
	nodes[1].SetClockOffset(time.Minute)
	skewed.SetClockOffset(-time.Hour)
	for _, n := range nodes {
		n.Start()
	}
	for _, n := range nodes {
		nodes[0].AwaitState(n, "up")
	}
	skewed.Start()
	nodes[0].AwaitState(skewed, "skewed")
	rig.Until(t, "the node says why", func() bool { return strings.Contains(skewed.Process().Stderr(), "clock") })
	for range 20 {
		if session := skewed.Via.NewSession(); s.Owner(session) == skewed {
			t.Fatal("a node outside the skew bound owns a session")
		}
	}
	within := skewed.Via.Session(s.sessionOn(nodes[1]).ID)
	within.Prompt("run true")
	within.AwaitHistory(toolHistory("run true"))
}

func TestWithoutAQuorumNothingIsAcknowledged(t *testing.T) {
	rig.NeedLinux(t)
	s := newFixture(t)
	nodes := s.startAll()
	alone := nodes[0]
	working, thinking, idle := s.runEndless(alone), s.sessionOn(alone), s.sessionOn(alone)
	thinking.Prompt("think on")
	s.awaitStall("think on")

	nodes[1].Process().Kill()
	nodes[2].Process().Kill()
	rig.Until(t, "the node is not ready", func() bool { return !alone.Ready() })
	alone.Via.Call(http.StatusOK, "GET", "/healthz", nil)
	rig.Equal(t, "the quorum", s.Call(http.StatusOK, "GET", "/api/troupe/cluster", nil).Get("data.quorum").Bool(), false)
	refused := func() {
		rig.Contains(t, idle.Call(http.StatusServiceUnavailable, "POST", "/prompt", rig.Object{"text": "say no"}).Raw, "quorum")
		s.Call(http.StatusServiceUnavailable, "POST", "/api/session", rig.Object{"id": "ses_refused"})
		s.Call(http.StatusServiceUnavailable, "GET", "/readyz", nil)
	}
	refused()
	rig.Until(t, "the node stops its tools", func() bool { return s.sleepers() == 0 })
	refused()

	nodes[1].Start() // Two are a quorum.
	s.awaitRetry("think on")
	alone.AwaitReady()
	if log := alone.Process().Stderr(); strings.Contains(log, "panicked") {
		t.Fatalf("the node did not let go of its work cleanly:\n%s", log)
	}
	thinking.AwaitHistory("user: think on | Done. | succeeded")
	working.Await("unknown")
	idle.AwaitHistory("")
	s.Session("ses_refused").Call(http.StatusNotFound, "GET", "", nil)
}
