package actors

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func passive(on bool) option { return func(w *world) { w.options.Passive = on } }

func TestDrainLetsAToolFinishAndStartsNoOther(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(use("gate"), effect("next"))}, g.install)
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	events := w.Subscribe("")
	defer events.Close()
	closed := inBackground(func() error { return w.Close(w.ctx) })
	<-w.Closing()
	wantErr(t, errOf(c.send(Prompt{Text: "more"})), session.ErrUnavailable)
	wantErr(t, errOf(events.Next(w.ctx)), session.ErrUnavailable)
	equal(t, c.status().State, session.Running)
	g.open()
	must(t, closed())
	equal(t, w.effects.all(), nil)
	wantErr(t, errOf(w.Info(w.ctx, c.id)), session.ErrUnavailable)

	w.open()
	c.wait().wantTranscript("user: go", "assistant: gate=passed effect=did next", "assistant: done", "idle: succeeded")
	equal(t, g.entered.Load(), 1)
}

func TestACleanShutdownIsNoCrash(t *testing.T) {
	var requests atomic.Int32
	const restarts = lifecycle.MaxCrashes + 1
	w := startWith(t, func(*scripted.Request) scripted.Reply {
		if requests.Add(1) <= restarts {
			return stalls("hm")[0]
		}
		return scripted.Say("done")
	})
	c := w.chat().prompt("go")
	for n := range int32(restarts) {
		w.awaitCount(&requests, n+1)
		w.restart()
	}
	equal(t, c.wait().transcript()[restarts+1:], []string{"assistant: done", "idle: succeeded"})
	equal(t, len(w.lastRequest().Messages), 2)
}

func TestTheDrainsDeadlineKillsATool(t *testing.T) {
	w := start(t, script{"go": calls(shell(`trap '' TERM; echo $$ > pid; exec sleep 600`))}, configured(`"lifecycle":{"grace":"1h"}`))
	c := w.chat().prompt("go")
	pid, drain := w.pidIn("pid"), w.parts.Config.Lifecycle.Drain
	closed := inBackground(func() error { return w.Close(w.ctx) })
	w.eventually("the drain", func() bool { return w.time.pending(drain) })
	equal(t, alive(pid), true)
	w.time.advance(drain)
	must(t, closed())
	equal(t, alive(pid), false)
	w.open()
	equal(t, c.status().State, session.Unknown)
	contains(t, c.status().Reason, "deadline")
}

func TestCloseGivesUpOnAToolThatWillNotStop(t *testing.T) {
	g := newGate("gate")
	g.ignoreCancel = true
	w := start(t, script{"go": calls(use("gate"))}, g.install)
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	var closed atomic.Bool
	result := inBackground(func() error { defer closed.Store(true); return w.Close(w.ctx) })
	w.elapse(time.Second, "Close", closed.Load)
	contains(t, result().Error(), "did not stop")
	w.open()
	equal(t, c.status().State, session.Unknown)
}

func TestAPassiveHostRunsNothing(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"tool": calls(use("gate")), "ask": calls(effect("a"))}, g.install, askForEffects)
	crashed, asking := w.chat().prompt("tool"), w.chat().prompt("ask")
	w.awaitCount(&g.entered, 1)
	request, before := asking.asked(), crashed.status()
	w.crash(passive(true))

	before.Reason = "No host is running. When the last one stopped: " + before.Reason
	before.Next = "Start one with `troupe serve`, which recovers the session."
	equal(t, crashed.status(), before)
	must(t, asking.answer(request, session.Once))
	fresh, cancelled := w.chat().prompt("hi"), w.chat().prompt("hi")
	equal(t, cancelled.interrupt(Interrupt{}), true)
	must(t, w.Delete(w.ctx, crashed.id))
	must(t, w.Close(w.ctx))
	equal(t, len(w.requests.all()), 2)
	equal(t, w.effects.all(), nil)

	w.restart(passive(false))
	fresh.wait().wantTranscript("user: hi", "assistant: done", "idle: succeeded")
	asking.wait().wantTranscript("user: ask", "assistant: effect=did a", "assistant: done", "idle: succeeded")
	equal(t, cancelled.status().Parked, 1)
}

func TestStartUpReadsOnlyTheRecoveryIndex(t *testing.T) {
	w := start(t, script{"go": stalls("hm"), "ask": calls(effect("a"))}, askForEffects)
	w.chat().turn("hi")
	w.chat().prompt("ask").asked()
	running := w.chat().prompt("go")
	running.untilSaid("assistant: hm")
	asked := len(w.requests.all())
	w.crash()
	w.eventually("the turn to go on unasked", func() bool { return len(w.requests.all()) > asked && w.time.pending(upkeep.SweepInterval) })
	equal(t, len(w.titles(ListQuery{})), 3)
	sessions := slices.DeleteFunc(w.faults.opened.all(), store.IsBudgetStream)
	equal(t, slices.Compact(sessions), []string{running.id})
}

func TestRecoveryPolicies(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"tool": calls(use("gate")), "go": stalls("hm")}, g.install,
		configured(`"recovery":{"unknown":"continue","max_age":"1h"}`))
	inTool, old := w.chat().prompt("tool"), w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	old.untilSaid("assistant: hm")
	w.crash(func(w *world) { w.time.advance(2 * time.Hour) })
	inTool.wait().wantTranscript("user: tool", "assistant: gate!unknown !unknown", "idle: failed !unknown", "assistant: done", "idle: succeeded")
	contains(t, old.until(session.Unknown).Reason, "max_age")
}
