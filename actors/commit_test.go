package actors

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// inDoubt is an append that lands, and reports that it has failed.
func inDoubt(_ *persistence.Commit, write func() error) error {
	return errors.Join(write(), errInjected)
}

// atEveryAppend runs a test again and again, with a fault one append later each
// time, until the test ends before the fault.
func atEveryAppend(t *testing.T, s script, test func(w *world, c chat, g *gate)) {
	for name, fault := range map[string]appendHook{"refused": refuseAll, "in doubt": inDoubt} {
		for n, reached := int32(1), true; reached && !t.Failed(); n++ {
			reached = false
			t.Run(fmt.Sprint(name, " ", n), func(t *testing.T) {
				g := newGate("gate")
				w := start(t, s, g.install)
				c := w.chat()
				seen := c.watch()
				var appends atomic.Int32
				w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
					if appends.Add(1) == n {
						return fault(c, write)
					}
					return write()
				})
				test(w, c, g)
				equal(t, durable(seen.all()), c.log()[1:])
				wantDeltasAddUp(t, seen.all())
				reached = appends.Load() >= n
			})
		}
	}
}

// retrying reports whether an append has failed.
func (w *world) retrying() bool { return w.logs.FilterMessageSnippet("cannot append").Len() > 0 }

// insist repeats a request for as long as the host is unavailable.
func (w *world) insist(request func() error) {
	w.t.Helper()
	var err error
	w.eventually("the host to be available", func() bool {
		err = request()
		return !errors.Is(err, session.ErrUnavailable)
	})
	must(w.t, err)
}

// retryUntilIdle lets the time pass that failed appends wait for.
func (c chat) retryUntilIdle() chat {
	c.w.t.Helper()
	c.w.elapse(appendRetryDelay, "idle", func() bool { return c.status().State == session.Idle })
	return c
}

func TestAFaultAtAnyAppendOfATurn(t *testing.T) {
	s := script{"go": {{Reasoning: []string{"hm"}, Text: []string{"ok"}, Calls: []scripted.Call{effect("a"), effect("b")}}}}
	atEveryAppend(t, s, func(w *world, c chat, _ *gate) {
		w.insist(func() error { return errOf(c.send(Prompt{ID: "msg_1", Text: "go"})) })
		c.retryUntilIdle().wantTranscript("user: go", "assistant: (hm) ok effect=did a effect=did b", "assistant: done", "idle: succeeded")
		equal(w.t, w.effects.all(), []string{"a", "b"})
		equal(w.t, len(w.requests.all()), 2)
	})
}

func TestAFaultAtAnyAppendOfACancel(t *testing.T) {
	atEveryAppend(t, script{"go": calls(use("gate"), effect("never"))}, func(w *world, c chat, g *gate) {
		w.insist(func() error { return errOf(c.send(Prompt{ID: "msg_1", Text: "go"})) })
		w.elapse(appendRetryDelay, "the call", func() bool { return g.entered.Load() > 0 })
		if _, err := w.Interrupt(w.ctx, c.id, Interrupt{}); err != nil {
			wantErr(w.t, err, session.ErrUnavailable)
		}
		c.retryUntilIdle().wantTranscript("user: go", "assistant: gate!aborted effect!aborted !aborted", "idle: interrupted")
		equal(w.t, len(only[session.Cancelled](c.log())), 1)
		equal(w.t, w.effects.all(), nil)
	})
}

func TestACancelThatCannotBeWrittenStopsTheWork(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(use("gate"))}, g.install)
	c := w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	before := c.status()
	w.faults.onAppend(refuseAll)
	wantErr(t, errOf(w.Interrupt(w.ctx, c.id, Interrupt{})), session.ErrUnavailable)
	w.awaitCount(&g.cancelled, 1)
	equal(t, c.status(), before)
	w.faults.onAppend(nil)
	equal(t, c.retryUntilIdle().status().Info.Outcome, session.Interrupted)
}

func TestACancelStopsWhatTheBacklogWouldStart(t *testing.T) {
	w := start(t, script{"go": calls(effect("never"))})
	c := w.chat()
	w.faults.onFirst(session.ToolStarted{}, refuseAll)
	c.prompt("go")
	w.eventually("the refusal", func() bool { return w.retrying() && w.residents() == 1 })
	w.faults.onFirst(session.CancelRequested{}, func(_ *persistence.Commit, write func() error) error {
		if w.residents() > 1 {
			t.Error("a runner started on the way to the cancel")
		}
		return write()
	})
	c.interrupt(Interrupt{})
	equal(t, c.retryUntilIdle().status().Info.Outcome, session.Interrupted)
	equal(t, w.effects.all(), nil)
}

func TestAJobThatEndsWhileAJoinIsInDoubt(t *testing.T) {
	w := start(t, withJob(script{"go": stalls("hm")}))
	c := w.chat().turn("job").prompt("go")
	c.untilSaid("assistant: hm")
	w.faults.onFirst(session.Cancelled{}, inDoubt)
	c.interrupt(Interrupt{})
	w.eventually("the doubt", w.retrying)
	must(t, syscall.Kill(w.pidIn("pid"), syscall.SIGKILL))
	w.eventually("the job's runner to end", func() bool { return w.residents() == 1 })
	equal(t, c.status().State, session.Cancelling)
	equal(t, len(c.retryUntilIdle().status().Background), 0)
}

func TestAFencedOwnerStartsNothing(t *testing.T) {
	for _, test := range []struct {
		after    session.Data
		requests int
		want     []string
	}{
		{session.StepStarted{}, 2, []string{
			"user: go", "assistant: !aborted (discarded)", "assistant: effect=did a", "assistant: done", "idle: succeeded",
		}},
		{session.ToolStarted{}, 1, []string{"user: go", "assistant: effect!unknown !unknown", "idle: failed !unknown"}},
	} {
		t.Run(test.after.EventType(), func(t *testing.T) {
			w := start(t, script{"go": calls(effect("a"))})
			c := w.chat()
			takeover, err := codec.Encode(session.Event{Time: w.now(), Data: session.Changed{Title: new("taken")}})
			must(t, err)
			w.faults.onFirst(test.after, func(c *persistence.Commit, write func() error) error {
				return errors.Join(write(), w.parts.Journal.Append(&persistence.Commit{
					Stream: c.Stream, Epoch: c.Epoch + 1, Seq: c.Seq + uint64(len(c.Records)), Records: [][]byte{takeover}, Recovery: c.Recovery,
				}))
			})
			c.turn("go").wantTranscript(test.want...)
			equal(t, len(w.requests.all()), test.requests)
			equal(t, len(w.effects.all()), test.requests-1)
		})
	}
}

func TestTheSweepMendsALostWake(t *testing.T) {
	var failed atomic.Bool
	w := startWith(t, func(*scripted.Request) scripted.Reply {
		if !failed.Swap(true) {
			return overloaded[0]
		}
		return scripted.Say("done")
	})
	w.eventually("the first sweep to end", func() bool { return w.time.pending(upkeep.SweepInterval) })
	c := w.chat().prompt("go")
	c.until(session.Waiting)
	equal(t, w.time.lose(time.Second), true)
	w.time.advance(upkeep.SweepInterval)
	c.wait().wantTranscript("user: go", "assistant: done", "idle: succeeded")
}
