package actors

import (
	"context"
	"errors"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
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

func TestAPanicOnOneRetryOfAPromptAnswersThemAll(t *testing.T) {
	g := newGate("gate")
	w := start(t, nil, g.preparing)
	c := w.chat()
	send := func(admitOnly bool) func() error {
		return inBackground(func() error { return errOf(c.send(Prompt{ID: "msg_1", Text: "hi", AdmitOnly: admitOnly})) })
	}
	first := send(true)
	w.awaitCount(&g.entered, 1)
	retries := []func() error{send(false), send(false)}
	w.eventually("the retries to wait", func() bool { return w.parts.Supervisor.Requests() == 3 })
	c.status() // The coordinator has taken what was sent before this.

	w.faults.onFirst(session.ExecutionRequested{}, panics)
	g.open()
	must(t, first())
	wantErr(t, errors.Join(retries[0](), retries[1]()), session.ErrUnavailable)
	equal(t, w.parts.Supervisor.Requests(), 0)
}

func TestAbandonEndsAJobWhoseReportIsStillInTheMailbox(t *testing.T) {
	oneShard := configured(`"limits":{"resident_sessions":1}`)
	w := start(t, script{"job": calls(shell(`sleep 600 >/dev/null 2>&1 & echo $! > pid`))}, oneShard)
	c := w.chat()
	// A runner has its job counted just before it reports. The coordinator is held there, and
	// in a change after it, so that the order to abandon comes just ahead of the report.
	entered, release := make(chan struct{}), make(chan struct{})
	w.faults.onAppend(func(commit *persistence.Commit, write func() error) error {
		if holds(commit, session.TreeUsed{}) || holds(commit, session.Changed{}) {
			entered <- struct{}{}
			<-release
		}
		return write()
	})
	c.prompt("job")
	<-entered
	w.parts.Supervisor.Enqueue(op.Envelope{Session: c.id, Request: op.Command{Command: lifecycle.Change{Title: new("t")}}})
	abandoned := w.parts.Supervisor.Abandon()
	chat{w, "ses_none"}.gone() // The shard has passed on what was sent before this.
	release <- struct{}{}
	<-entered
	w.eventually("the call's runner to end", func() bool { return !anyGoroutineIn("supervise.(*runner).receive") })
	close(release)

	equal(t, abandoned(w.ctx), true)
	pid := w.pidIn("pid")
	w.eventually("the job to end", func() bool { return !alive(pid) })
}

func anyGoroutineIn(function string) bool {
	stacks := make([]byte, 1<<20)
	return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), function)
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
	w.eventually("the request to wait", func() bool { return w.parts.Supervisor.Requests() == 1 })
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

// panickingClock is a clock that panics once when it is armed, and a shard puts a session to rest.
type panickingClock struct {
	clock.Clock
	armed atomic.Bool
}

func (b *panickingClock) Now() time.Time {
	if b.armed.Load() && strings.Contains(string(debug.Stack()), "(*shard).rest(") {
		b.armed.Store(false)
		panic("boom")
	}
	return b.Clock.Now()
}

func TestAShardsFailureLeavesItsSessionsAlone(t *testing.T) {
	g := newGate("gate")
	panicking := &panickingClock{}
	oneShard := configured(`"limits":{"resident_sessions":1}`)
	w := start(t, script{"work": calls(use("gate"))}, g.install, oneShard, func(w *world) {
		panicking.Clock = w.time
		w.deps.Clock = panicking
	})
	working := w.chat().prompt("work")
	w.awaitCount(&g.entered, 1)

	panicking.armed.Store(true)
	w.chat()
	w.eventually("the failure", func() bool { return w.logs.FilterMessage("resuming a shard").Len() == 1 })
	// The shard has missed the new session's word that it is at rest, and must ask again.
	w.eventually("the idle session to make room", func() bool { return w.parts.Supervisor.Resident() == 1 })
	equal(t, g.cancelled.Load(), 0)
	g.open()
	working.wait().wantTranscript("user: work", "assistant: gate=passed", "assistant: done", "idle: succeeded")
}
