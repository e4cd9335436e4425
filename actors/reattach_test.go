package actors

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

// build has its effect at once, and exits with code 3 once the file "gate" exists.
const build = "echo ran >> effects; echo before; until [ -e gate ]; do sleep 0.02; done; echo after; exit 3"

func reattaching(w *world) {
	w.options.Reattach = true
	must(w.t, os.MkdirAll(w.options.DataDir, 0o700)) // The journal is in memory, and does not make it.
}

// handOver closes the host for an upgrade, with no time to drain, and opens another.
func (w *world) handOver(options ...option) {
	w.t.Helper()
	expired, cancel := context.WithCancel(w.ctx)
	cancel()
	must(w.t, w.parts.Close(expired, true))
	for _, o := range options {
		o(w)
	}
	w.open()
}

func (w *world) openGate() { must(w.t, os.WriteFile(filepath.Join(w.dir, "gate"), nil, 0o600)) }

func (w *world) timesRun() int {
	effects, _ := os.ReadFile(filepath.Join(w.dir, "effects"))
	return strings.Count(string(effects), "ran\n")
}

// wantBuilt checks that a [build] has run once, with its real result, and that its tree is released.
func (c chat) wantBuilt() {
	c.w.t.Helper()
	c.wait()
	equal(c.w.t, c.status().Info.Outcome, session.Succeeded)
	equal(c.w.t, only[session.ToolSettled](c.log())[0].Result.Output, []string{"before\nafter\n", "Exited with code 3"})
	equal(c.w.t, c.w.timesRun(), 1)
	c.w.awaitRelease()
}

func (w *world) awaitRelease() {
	w.t.Helper()
	w.eventually("the release of every tree", func() bool {
		held, err := w.parts.Processes.Held(w.ctx)
		return err == nil && len(held) == 0
	})
}

func TestAHandOverLeavesACommandRunningAndIsNoCrash(t *testing.T) {
	w := start(t, script{"build": calls(shell(build))}, reattaching)
	c := w.chat().prompt("build")
	w.eventually("the command's start", func() bool { return w.timesRun() == 1 })
	w.handOver()
	w.eventually("the reattach", func() bool { return len(only[session.Recovered](c.log())) == 1 })
	w.openGate()
	c.wantBuilt()
	equal(t, only[session.Recovered](c.log()), []session.Recovered{{Reattached: true, Running: true}})
}

func TestAReattachedCallIsNotCheckedAgainButItsAfterHookRuns(t *testing.T) {
	w := start(t, script{"build": calls(shell(build))}, reattaching)
	c := w.chat().prompt("build")
	w.eventually("the command's start", func() bool { return w.timesRun() == 1 })
	var seen recorder[string]
	w.handOver(askForChanges, withHooks(
		on(func(*plugin.ToolBefore) { seen.add("the before-hook") }),
		on(func(*plugin.ShellCreate) { seen.add("the shell's hook") }),
		on(func(e *plugin.ToolAfter) { seen.add(e.Result.Content[0].Text) }),
	))
	w.openGate()
	c.wantBuilt()
	equal(t, seen.all(), []string{"before\nafter\n"})
}

func TestAHandOverLeavesAJobRunning(t *testing.T) {
	job := scripted.Use("shell", map[string]any{"command": build, "background": true})
	w := start(t, script{"build": calls(job)}, reattaching)
	c := w.chat().turn("build")
	w.handOver()
	w.handOver()
	w.openGate()
	w.eventually("the job's news", func() bool { return strings.Contains(w.lastRequest().Prompt(), "exited with code 3") })
	contains(t, w.lastRequest().Prompt(), "before\nafter\n")
	equal(t, w.timesRun(), 1)
	c.wait()
	w.awaitRelease()
}

// A host whose journal takes nothing more, and which leaves its trees, is as good as killed.
func TestACommandRunsOnceWhereverItsHostDies(t *testing.T) {
	for name, c := range map[string]struct {
		at     session.Data
		synced bool
	}{
		"before its start is synced":  {session.ToolStarted{}, false},
		"between that and the fork":   {session.ToolStarted{}, true},
		"before its result is synced": {session.ToolSettled{}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, script{"build": calls(shell(build))}, reattaching)
			w.openGate()
			reached, closing, faults := make(chan struct{}), w.Closing(), w.faults
			faults.onFirst(c.at, func(_ *persistence.Commit, write func() error) error {
				if c.synced {
					_ = write() // The command's result shows whether this has worked.
				}
				faults.onAppend(refuseAll)
				close(reached)
				<-closing
				return errInjected
			})
			chat := w.chat().prompt("build")
			<-reached
			w.handOver()
			if _, starting := c.at.(session.ToolStarted); starting && !c.synced {
				chat.wait() // The reservation that no journal names is left to lapse.
				equal(t, w.timesRun(), 1)
				return
			}
			chat.wantBuilt()
		})
	}
}

func TestAHostThatClosesAtOnceStillDrainsTheCommandsThatItInherits(t *testing.T) {
	w := start(t, script{"build": calls(shell(build))}, reattaching)
	c := w.chat().prompt("build")
	w.eventually("the command's start", func() bool { return w.timesRun() == 1 })
	w.handOver()
	closed := inBackground(func() error { return w.Close(w.ctx) })
	<-w.Closing()
	w.openGate()
	must(t, closed())
	w.open()
	c.wantBuilt()
}

func TestSettlingWaitsForCallsThatCannotBeHandedOverAndHoldsNewOnesBack(t *testing.T) {
	g := newGate("slow")
	w := start(t, script{"slow": calls(use("slow")), "next": calls(effect("next")), "build": calls(shell(build))}, g.install, reattaching)
	slow := w.chat().prompt("slow")
	w.awaitCount(&g.entered, 1)
	expired, cancel := context.WithCancel(w.ctx)
	cancel()
	wantErr(t, errOf(w.parts.Supervisor.Settle(expired)), context.Canceled)

	g.open()
	resume, err := w.parts.Supervisor.Settle(w.ctx)
	must(t, err)
	equal(t, len(only[session.ToolSettled](slow.log())), 1)
	next := w.chat().prompt("next")

	// Commands go on meanwhile.
	w.openGate()
	w.chat().prompt("build").wantBuilt()
	equal(t, w.effects.all(), nil)
	resume()
	next.wait()
	equal(t, w.effects.all(), []string{"next"})
}
