package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// build prints on both sides of [gated], notes its end in the file "built", and exits with code 3.
const build = "echo before; " + gated + "; echo after; echo yes > built; exit 3"

// newKeptSite returns a site whose keeper waits for the next host however slow the machine is.
func newKeptSite(t *testing.T) *rig.Site {
	t.Helper()
	rig.NeedLinux(t)
	site := newSite(t)
	site.UseSingleNode("a node must restart within its lease, which tests/cluster covers")
	site.Config["lifecycle"] = rig.Object{"reattach": "1h", "grace": 100}
	return site
}

// finishBuild lets a [build] end, and waits until it has.
func finishBuild(t *testing.T, site *rig.Site) {
	t.Helper()
	site.Write("gate", "")
	site.AwaitFile("built")
	rig.Until(t, "the build has exited", func() bool { return !runs(site, "echo yes > built") })
}

func runs(site *rig.Site, text string) bool {
	for _, line := range site.Processes() {
		if strings.Contains(line, text) {
			return true
		}
	}
	return false
}

func killKeeper(t *testing.T, site *rig.Site) {
	t.Helper()
	pid := site.Keepers()[0]
	rig.Must(t, syscall.Kill(pid, syscall.SIGKILL))
	rig.Until(t, "the keeper has gone", func() bool { return site.Processes()[pid] == "" })
}

// results returns what the model is told of its calls in request n.
func results(site *rig.Site, n int) string { return strings.Join(site.Model.Await(n).Results(), "\n") }

func TestACommandOutlivesItsHost(t *testing.T) {
	for name, endsMeanwhile := range map[string]bool{"it runs on": false, "it ends meanwhile": true} {
		t.Run(name, func(t *testing.T) {
			site := newKeptSite(t)
			site.Config["recovery"] = rig.Object{"max_age": 1}
			host, s := begin(site, scripted.Run(
				scripted.Use("shell", rig.Object{"command": build}),
				scripted.Use("shell", rig.Object{"command": "echo second >> effects"}),
			), scripted.Say("Done."))
			site.AwaitFile("effects")
			// More kills than would quarantine a session at work.
			for kills := 1; kills <= 3; kills++ {
				host.Kill()
				host = site.Serve()
				rig.Until(t, "the session reattaches", func() bool { return s.Count("recovered") == kills })
			}
			host.Kill()
			if endsMeanwhile {
				finishBuild(t, site)
			}
			site.Serve()
			site.Write("gate", "")

			rig.Contains(t, results(site, 2), "before\nafter\n", "Exited with code 3")
			s.AwaitHistory("user: Go. | shell completed | shell completed | Done. | succeeded")
			rig.Equal(t, "the effects", site.Read("effects"), "ran\nsecond\n")
		})
	}
}

func TestAReattachedCommandCanBeUndoneAndItsNeighbourIsSpared(t *testing.T) {
	site := newKeptSite(t)
	site.Model.Expect(
		rig.Shell("echo changed > add.sh; until [ -e .git/go ]; do sleep 0.02; done; echo new > late"),
		scripted.Run(scripted.Use("write", rig.Object{"path": "theirs", "content": "kept"})),
		scripted.Say("Done."), scripted.Say("Done."),
	)
	host := site.Serve()
	mine, neighbour := site.NewSession(), site.NewSession()
	mine.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_mine", "text": "Build."})
	rig.Until(t, "the command runs", func() bool { return site.Read("add.sh") == "changed\n" })
	neighbour.Prompt("Write.")
	neighbour.Await("idle")
	host.Kill()

	site.Serve()
	site.Write(".git/go", "")
	mine.Await("idle")
	staged := mine.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_mine"})
	rig.Equal(t, "the revert", staged.Get("data.files.#.file").Raw, `["add.sh","late"]`)
	rig.Equal(t, "the neighbour's file", site.Read("theirs"), "kept")
}

func TestLongOutputIsKeptWholeAcrossAKill(t *testing.T) {
	site := newKeptSite(t)
	host, s := begin(site, rig.Shell("seq 100000; "+gated+"; seq 100001 110000"), scripted.Say("Done."))
	rig.Until(t, "the host has the output so far", func() bool {
		return strings.HasSuffix(s.Messages().Get("1.content.0.state.metadata.output").Str, "100000\n")
	})
	host.Kill()

	site.Serve()
	site.Write("gate", "")
	rig.Contains(t, results(site, 2), "1\n2\n", "Output truncated", "110000\n")
	s.Await("idle")
	kept, err := os.ReadFile(s.Messages().Get("1.content.0.state.metadata.outputPath").Str)
	rig.Must(t, err)
	var want strings.Builder
	for n := range 110000 {
		fmt.Fprintln(&want, n+1)
	}
	rig.Equal(t, "the kept output is the command's", string(kept) == want.String(), true)
}

func TestATimeoutHoldsWhileNoHostIsThere(t *testing.T) {
	site := newKeptSite(t)
	// On a slow machine the timeout may come before the kill, and the model be asked twice.
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		if r.Step() > 0 {
			return scripted.Say("Done.")
		}
		return scripted.Run(scripted.Use("shell", rig.Object{"command": "exec sleep 600", "timeout": 1000}))
	})
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	rig.Until(t, "the command has started", func() bool { return sleepers(site) == 1 || s.Count("tool.settled") == 1 })
	host.Kill()
	rig.Until(t, "the command is stopped", func() bool { return sleepers(site) == 0 })

	site.Serve()
	s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	rig.Contains(t, lastResult(s).Raw, "exceeded timeout of 1000 ms")
}

func TestAUsersCommandAndASubagentsOutliveTheHost(t *testing.T) {
	site := newKeptSite(t)
	host, parent := begin(site,
		scripted.Run(scripted.Use("subagent", rig.Object{"agent": "general", "description": "Help", "prompt": "Help."})),
		rig.Shell(build), scripted.Say("Built."), scripted.Say("Done."),
	)
	site.AwaitFile("effects")
	own := site.NewSession()
	own.Call(http.StatusNoContent, "POST", "/shell", rig.Object{"command": gated + "; echo $((6*7))"})
	rig.Until(t, "both run", func() bool { return site.Read("effects") == "ran\nran\n" })
	host.Kill()

	site.Serve()
	site.Write("gate", "")
	rig.Contains(t, results(site, 3), "before\nafter\n")
	parent.AwaitHistory("user: Go. | subagent completed | Done. | succeeded")
	own.Await("idle")
	rig.Contains(t, own.Messages().Raw, `42\n`, "succeeded")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\nran\n")
}

func inBackground(command string) scripted.Reply {
	return scripted.Run(scripted.Use("shell", rig.Object{"command": command, "background": true}))
}

func TestAJobOutlivesItsHostAndItsNewsComesOnce(t *testing.T) {
	for name, endsMeanwhile := range map[string]bool{"it runs on": false, "it ends meanwhile": true} {
		t.Run(name, func(t *testing.T) {
			site := newKeptSite(t)
			host, s := begin(site, inBackground(build), scripted.Say("Started."), scripted.Say("It failed."))
			job := s.Await("idle").Get("background.0.id").Str
			log := filepath.Join(site.Data, "kept-output", s.ID, job+".log")
			logged := func() string {
				text, _ := os.ReadFile(log)
				return string(text)
			}
			rig.Until(t, "the log has begun", func() bool { return logged() == "before\n" })
			host.Kill()
			if endsMeanwhile {
				finishBuild(t, site)
			}
			host = site.Serve()
			site.Write("gate", "")
			rig.Contains(t, site.Model.Await(3).Prompt(), "exited with code 3", "before\nafter\n")
			s.Await("idle")
			rig.Equal(t, "the log", logged(), "before\nafter\n")

			host.Kill()
			site.Serve()
			rig.Equal(t, "the status", s.Status().Get("[state,pending]").Raw, `["idle",0]`)
			rig.Equal(t, "the jobs that have ended", s.Count("job.ended"), 1)
		})
	}
}

func TestAJobThatOutlivesItsHostWakesNoCancelledSession(t *testing.T) {
	site := newKeptSite(t)
	host, s := begin(site, inBackground(build), rig.Stall(""))
	site.Model.Await(2)
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	s.Await("idle")
	host.Kill()
	finishBuild(t, site)

	site.Serve()
	rig.Until(t, "the job has ended", func() bool { return s.Count("job.ended") == 1 })
	rig.Equal(t, "the status", s.Status().Get("[state,pending]").Raw, `["idle",1]`)
}

func TestAStopAfterAReattachEndsTheTrees(t *testing.T) {
	for _, stop := range []string{"interrupt", "delete", "drain"} {
		t.Run(stop, func(t *testing.T) {
			site := newKeptSite(t)
			site.Config["lifecycle"].(rig.Object)["drain"] = "50ms"
			host, s := begin(site, rig.Shell("sleep 700 &"), rig.Shell("echo before; "+stubborn))
			awaitSleepers(t, site)
			host.Kill()

			host = site.Serve()
			switch stop {
			case "interrupt":
				s.Call(http.StatusOK, "POST", "/interrupt", nil)
				rig.Equal(t, "the jobs", s.Await("idle").Get("background.#").Int(), 1)
				rig.Contains(t, lastResult(s).Raw, "aborted", `before\n`)
			case "delete":
				s.Call(http.StatusNoContent, "DELETE", "", nil)
			case "drain":
				host.Stop()
				site.Serve()
				s.Await("unknown")
				rig.Contains(t, lastResult(s).Raw, "unknown", `before\n`)
			}
			rig.Equal(t, "sleepers", sleepers(site), 0)
			rig.Equal(t, "the leftover runs", runs(site, "sleep 700"), stop == "interrupt")
		})
	}
}

// lastResult returns the event with the result of the session's latest call.
func lastResult(s rig.Session) (settled gjson.Result) {
	for _, e := range s.Journal() {
		if e.Get("type").Str == "tool.settled" {
			settled = e
		}
	}
	return settled
}

func TestALostKeeperLeavesItsCommandsUnknown(t *testing.T) {
	for name, hostLives := range map[string]bool{"with its host": false, "alone": true} {
		t.Run(name, func(t *testing.T) {
			site := newKeptSite(t)
			host, s := begin(site, rig.Shell("echo before; "+gated))
			awaitOutput(t, s, "before\n")
			site.AwaitFile("effects")
			if hostLives {
				killKeeper(t, site)
			} else {
				host.Kill()
				killKeeper(t, site)
				site.Serve()
			}
			s.Await("unknown")
			rig.Equal(t, "the command runs", runs(site, "until [ -e gate ]"), false)
			rig.Equal(t, "the output is kept", strings.Contains(lastResult(s).Raw, `before\n`), hostLives)

			site.Model.Expect(rig.Shell("echo again >> effects"), scripted.Say("Done."))
			s.Prompt("Again.")
			s.AwaitHistory("user: Go. | shell error | failed | user: Again. | shell completed | Done. | succeeded")
			rig.Equal(t, "the effects", site.Read("effects"), "ran\nagain\n")
		})
	}
}

func TestTheModelIsToldOfAJobThatIsLostWithTheKeeper(t *testing.T) {
	site := newKeptSite(t)
	_, s := begin(site, inBackground(build), scripted.Say("Started."), scripted.Say("A pity."))
	s.Await("idle")
	killKeeper(t, site)
	rig.Contains(t, site.Model.Await(3).Prompt(), "its outcome is unknown")
	rig.Equal(t, "the jobs", s.Await("idle").Get("background.#").Int(), 0)
}

func TestACommandThatIsKilledAfterACrashKeepsItsOutput(t *testing.T) {
	site := newKeptSite(t)
	site.Config["lifecycle"].(rig.Object)["grace"] = "1h"
	host, s := begin(site, rig.Shell("sleep 700 &"), rig.Shell("echo before; "+stubborn))
	awaitSleepers(t, site)
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	host.Kill()

	site.Serve()
	s.Await("quarantined")
	rig.Equal(t, "anything runs", runs(site, "sleep "), false)
	rig.Contains(t, lastResult(s).Raw, "unknown", `before\n`)
}

func TestOfflineCommandsLeaveARunningCommandAloneUnlessTheyStopIt(t *testing.T) {
	site := newKeptSite(t)
	host, spared := begin(site, rig.Shell(build), rig.Shell(stubborn), scripted.Say("Done."))
	site.AwaitFile("effects")
	stopped := site.NewSession()
	stopped.Prompt("Go.")
	awaitSleepers(t, site)
	host.Kill()

	site.Troupe("session", "resume", spared.ID).Exits(0)
	site.Troupe("session", "interrupt", stopped.ID).Exits(0)
	rig.Equal(t, "sleepers", sleepers(site), 0)
	site.Serve()
	site.Write("gate", "")
	spared.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	stopped.AwaitHistory("user: Go. | shell error | interrupted")
	rig.Equal(t, "recoveries, offline and by the host", spared.Count("recovered"), 2)
}
