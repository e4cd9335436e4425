package actors

import (
	"context"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/persistence"
)

func TestALostRunnerLeavesItsSessionUnknown(t *testing.T) {
	for name, lose := range map[string]func() error{
		"panic":          func() error { panic("boom") },
		"goroutine exit": func() error { runtime.Goexit(); return nil },
		"outside cancel": func() error { return context.Canceled },
	} {
		t.Run(name, func(t *testing.T) {
			var runs atomic.Int32
			g := newGate("gate")
			w := start(t, script{"go": calls(use("bad"), effect("never")), "work": calls(use("gate"))}, g.install,
				withTools(Tool{Name: "bad", Run: func(context.Context, ToolCall) (string, error) {
					runs.Add(1)
					return "", lose()
				}}))
			neighbour := w.chat().prompt("work")
			c := w.chat().turn("go")
			equal(t, c.status().State, session.Unknown)
			c.wantTranscript("user: go", "assistant: bad!unknown effect!aborted !unknown", "idle: failed !unknown")
			equal(t, runs.Load(), 1)
			if name != "outside cancel" {
				equal(t, w.logs.FilterMessage("a runner panicked").Len(), 1)
			}
			g.open()
			equal(t, neighbour.wait().status().Info.Outcome, session.Succeeded)

			w.passivateAll()
			equal(t, c.resume().wait().status().Info.Outcome, session.Succeeded)
			contains(t, w.lastRequest().Results()[0], "unknown")
		})
	}
}

func panics(*persistence.Commit, func() error) error { panic("boom") }

func TestACoordinatorThatPanicsIsRebuilt(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"work": calls(use("gate"))}, g.install, configured(`"limits":{"resident_sessions":1}`))
	neighbour, working := w.chat().prompt("work"), w.chat().prompt("work")
	w.awaitCount(&g.entered, 2)

	w.faults.onFirst(session.Changed{}, panics)
	wantErr(t, w.Change(w.ctx, working.id, session.Changed{Title: new("t")}), session.ErrUnavailable)
	working.until(session.Unknown)
	equal(t, g.cancelled.Load(), 1)

	c := w.chat()
	w.faults.onFirst(session.StepStreamed{}, panics)
	equal(t, c.turn("go").transcript()[2:], []string{"assistant: done", "idle: succeeded"})
	g.open()
	neighbour.wait().wantTranscript("user: work", "assistant: gate=passed", "assistant: done", "idle: succeeded")
	equal(t, g.entered.Load(), 2)
}

func TestAPanicThatKeepsComingBackQuarantines(t *testing.T) {
	w := start(t, nil)
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if holds(c, session.StepStreamed{}) {
			panic("boom")
		}
		return write()
	})
	c := w.chat().prompt("go")
	ended := inBackground(func() error { return w.Wait(w.ctx, c.id) })
	w.endBackoff(100 * time.Millisecond)
	w.endBackoff(200 * time.Millisecond)
	must(t, ended())
	equal(t, c.status().State, session.Quarantined)
	wantErr(t, errOf(c.send(Prompt{Text: "more"})), session.ErrConflict)
	w.faults.onAppend(nil)
	must(t, errOf(w.Resume(w.ctx, c.id, true)))
	equal(t, c.turn("more").status().Info.Outcome, session.Succeeded)
}

// endBackoff waits for a restart to be due in exactly delay, and lets that pass.
func (w *world) endBackoff(delay time.Duration) {
	w.t.Helper()
	w.eventually("a back-off of "+delay.String(), func() bool { return w.time.pending(delay) })
	w.time.advance(delay)
}

func TestACoordinatorThatKeepsFailingRestartsWithBackoff(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"work": calls(use("gate"))}, g.install)
	c := w.chat()
	fail := func() {
		t.Helper()
		w.faults.onFirst(session.Changed{}, panics)
		wantErr(t, w.Change(w.ctx, c.id, session.Changed{Title: new("t")}), session.ErrUnavailable)
	}
	fail()
	c.prompt("work") // The first restart has needed no time to pass.
	w.awaitCount(&g.entered, 1)

	fail()
	w.awaitCount(&g.cancelled, 1) // The work stops at once, and not at the restart.
	var answered atomic.Bool
	read := inBackground(func() error {
		defer answered.Store(true)
		return errOf(w.Info(w.ctx, c.id))
	})
	w.eventually("the request to wait", func() bool { return w.supervisor.Requests() == 1 })
	w.chat().turn("others go on")
	equal(t, answered.Load(), false)
	w.endBackoff(100 * time.Millisecond)
	must(t, read())

	fail()
	w.endBackoff(200 * time.Millisecond)
	equal(t, c.status().State, session.Unknown)

	w.time.advance(2 * time.Minute)
	fail()
	c.status() // After a quiet while, a restart is at once again.
}

func TestACloseDoesNotWaitForABackoff(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	for range 2 {
		w.faults.onFirst(session.Changed{}, panics)
		wantErr(t, w.Change(w.ctx, c.id, session.Changed{Title: new("t")}), session.ErrUnavailable)
	}
	w.eventually("the back-off", func() bool { return w.time.pending(100 * time.Millisecond) })
	w.restart()
}

// shardBomb is a clock that panics once when it is armed, and a shard puts a session to rest.
type shardBomb struct {
	clock.Clock
	armed atomic.Bool
}

func (b *shardBomb) Now() time.Time {
	if b.armed.Load() && strings.Contains(string(debug.Stack()), "(*shard).rest(") {
		b.armed.Store(false)
		panic("boom")
	}
	return b.Clock.Now()
}

func TestAShardsFailureLeavesItsSessionsAlone(t *testing.T) {
	g := newGate("gate")
	bomb := &shardBomb{}
	oneShard := configured(`"limits":{"resident_sessions":1}`)
	w := start(t, script{"work": calls(use("gate"))}, g.install, oneShard, func(w *world) {
		bomb.Clock = w.time
		w.deps.clock = bomb
	})
	working := w.chat().prompt("work")
	w.awaitCount(&g.entered, 1)

	bomb.armed.Store(true)
	w.chat()
	w.eventually("the failure", func() bool { return w.logs.FilterMessage("resuming a shard").Len() == 1 })
	// The shard has missed the new session's word that it is at rest, and must ask again.
	w.eventually("the idle session to make room", func() bool { return w.supervisor.Resident() == 1 })
	equal(t, g.cancelled.Load(), 0)
	g.open()
	working.wait().wantTranscript("user: work", "assistant: gate=passed", "assistant: done", "idle: succeeded")
}
