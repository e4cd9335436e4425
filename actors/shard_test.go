package actors

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func TestPassivationByTimeLeavesNoGoroutine(t *testing.T) {
	w := start(t, script{"ask": calls(effect("a"))}, askForEffects)
	before := goleak.IgnoreCurrent()
	idle, asking := w.chat().turn("hi"), w.chat().prompt("ask")
	request := asking.asked()
	w.time.advance(w.parts.Config.Lifecycle.PassivateAfter - time.Second)
	w.eventually("the runners to stop", func() bool { return w.residents() <= 2 })
	equal(t, w.residents(), 2)

	w.passivateAll()
	w.parts.Models.Close() // Idle connections belong to no session.
	// The host's loop over batches may have started after the goroutines were listed.
	batches := goleak.IgnoreAnyFunction("github.com/troupe/troupe/actors/internal/task.(*Service).runBatches")
	goleak.VerifyNone(t, before, batches)
	must(t, asking.answer(request, session.Once))
	equal(t, asking.wait().transcript()[1], "assistant: effect=did a")
	equal(t, len(idle.turn("more").transcript()), 6)
}

func TestNoRequestIsLostToPassivation(t *testing.T) {
	const sessions, senders, each = 4, 8, 400
	w := start(t, nil, configured(`"limits":{"resident_sessions":1}`))
	var chats []chat
	for range sessions {
		chats = append(chats, w.chat())
	}
	race(t, senders, func(sender int) error {
		for i := range each {
			c := chats[(sender+i)%sessions]
			if err := errOf(w.Info(w.ctx, c.id)); err != nil {
				return err
			}
			if i%25 == 0 {
				if err := errors.Join(errOf(c.send(Prompt{Text: "hi"})), w.Wait(w.ctx, c.id)); err != nil {
					return err
				}
			}
		}
		return nil
	})
	for _, c := range chats {
		events := c.log()
		equal(t, len(only[session.Delivered](events)), senders*each/25/sessions)
		equal(t, only[session.Recovered](events), nil) // No turn was taken out of memory.
	}
	w.eventually("the cap to hold", func() bool { return w.residents() == 1 })
	if activations := len(w.faults.opened.all()); activations < 10*sessions {
		t.Errorf("only %d activations raced with the requests", activations)
	}
}

func TestASessionWithWorkIsNeverPassivated(t *testing.T) {
	g := newGate("gate")
	w := start(t, withJob(script{"go": calls(use("gate"))}), g.install, configured(`"limits":{"resident_sessions":1}`))
	job, working := w.chat().turn("job"), w.chat().prompt("go")
	w.awaitCount(&g.entered, 1)
	w.chat()
	w.elapse(24*time.Hour, "the idle session to leave", func() bool { return w.residents() == 4 })
	equal(t, len(job.status().Background), 1)
	equal(t, alive(w.pidIn("pid")), true)
	g.open()
	working.wait().wantTranscript("user: go", "assistant: gate=passed", "assistant: done", "idle: succeeded")
}

func TestASnapshotIsOnlyACache(t *testing.T) {
	w := start(t, nil)
	c := w.create(NewSession{Metadata: []byte(`{"html":"<b>&"}`)})
	for c.status().Seq < eventsPerCacheOnLeaving {
		c.turn("hi")
	}
	w.passivateAll()
	must(t, errOf(c.send(Prompt{Text: "in the tail", AdmitOnly: true})))
	want := c.status()
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
	}
	for name, damage := range map[string]func([]byte) []byte{
		"none":          bytes.Clone,
		"missing":       func([]byte) []byte { return nil },
		"cut short":     func(data []byte) []byte { return data[:len(data)/2] },
		"other version": replace(`"Version":`, `"Version":9`),
		"from later":    replace(`"Next":`, `"Next":9`),
	} {
		w.passivateAll()
		w.faults.damage.Store(&damage)
		w.faults.replayed.Store(0)
		equal(t, c.status(), want)
		if replayed := w.faults.replayed.Load(); (replayed <= 1) != (name == "none") {
			t.Errorf("with the damage %q, %d events were replayed", name, replayed)
		}
	}
}

func TestTheTranscriptDoesNotDependOnWhenASessionLeavesMemory(t *testing.T) {
	noSnapshot := func([]byte) []byte { return nil }
	run := func(t *testing.T, forget func(w *world, n int)) (transcript []string, history []scripted.Message) {
		w := start(t, script{"go": {
			{Reasoning: []string{"hm"}, Calls: []scripted.Call{{ID: "1", Tool: "effect", Arguments: "{}"}, {ID: "2", Tool: "none"}}},
			{Text: []string{"and"}, Calls: []scripted.Call{{ID: "3", Tool: "effect", Arguments: `{"name":"b"}`}}},
		}}, askForEffects)
		c := w.chat()
		for n := 0; n < 9; n += 3 {
			must(t, errOf(c.send(Prompt{Text: fmt.Sprint("note ", n), AdmitOnly: true})))
			forget(w, n)
			c.prompt("go")
			for step := range 2 {
				request := c.asked()
				forget(w, n+1+step)
				must(t, c.answer(request, session.Once))
			}
			c.wait()
		}
		return c.transcript(), w.lastRequest().Messages[1:]
	}
	wantTranscript, wantHistory := run(t, func(*world, int) {})
	for name, forget := range map[string]func(w *world, n int){
		"passivation":  func(w *world, _ int) { w.passivateAll() },
		"no snapshots": func(w *world, _ int) { w.faults.damage.Store(&noSnapshot); w.passivateAll() },
		"mixed": func(w *world, n int) {
			[]func(){func() {}, func() { w.restart() }, w.passivateAll, func() { w.crash() }}[n%4]()
		},
	} {
		t.Run(name, func(t *testing.T) {
			transcript, history := run(t, forget)
			equal(t, transcript, wantTranscript)
			equal(t, history, wantHistory)
		})
	}
}
