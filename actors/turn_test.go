package actors

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// wantDeltasAddUp checks that each part's deltas lie inside it, and make its text.
func wantDeltasAddUp(t *testing.T, events []session.Event) {
	t.Helper()
	open := map[session.PartRef]*strings.Builder{}
	for _, e := range events {
		switch d := e.Data.(type) {
		case session.PartStarted:
			open[d.PartRef] = &strings.Builder{}
		case session.Delta:
			if open[d.PartRef] == nil {
				t.Fatalf("%+v is outside its part", d)
			}
			open[d.PartRef].WriteString(d.Text)
		case session.PartEnded:
			equal(t, open[d.PartRef].String(), d.Text)
			delete(open, d.PartRef)
		}
	}
}

func TestDeltasAddUpAndAreNotJournaled(t *testing.T) {
	words := strings.SplitAfter(strings.Repeat("wörd ", 100), " ")
	w := start(t, script{
		"fast":  {{Reasoning: words, Text: words}},
		"paced": {{Reasoning: words[:5], Text: words[:5], Pace: time.Millisecond}},
	})
	c := w.chat()
	seen := c.watch()
	c.turn("fast").turn("paced")
	wantDeltasAddUp(t, seen.all())
	equal(t, c.messages()[1].Parts[1].Text, strings.Join(words, ""))
	equal(t, durable(seen.all()), c.log()[1:])
}

func TestARetryDoublesNoText(t *testing.T) {
	var attempts atomic.Int32
	cut := make(chan struct{})
	w := startWith(t, func(*scripted.Request) scripted.Reply {
		if attempts.Add(1) == 1 {
			return scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"Hel"}, Calls: []scripted.Call{effect("half")}, Hold: cut, Cut: true}
		}
		return scripted.Say("Hello")
	})
	c := w.chat().prompt("go")
	c.untilSaid("assistant: (hm) Hel")
	close(cut)
	c.until(session.Waiting)
	c.wantTranscript("user: go", "assistant:")
	w.time.advance(time.Second)
	c.wait().wantTranscript("user: go", "assistant: Hello", "idle: succeeded")
	equal(t, w.requests.all()[0].Messages, w.lastRequest().Messages)
	equal(t, w.effects.all(), nil)
}

func TestTheHistoryIsTheSameAfterARestart(t *testing.T) {
	w := start(t, script{"go": {{Reasoning: []string{"think"}, Calls: []scripted.Call{effect("a")}}}})
	c := w.chat().turn("go")
	before := w.lastRequest().Messages
	w.restart()
	c.turn("more")
	after := w.lastRequest().Messages
	equal(t, after[2].Reasoning, "think")
	equal(t, after[:len(before)], before)
}

func TestAModelsMistakesLeaveTheSessionUsable(t *testing.T) {
	w := start(t, script{
		"broken":  calls(scripted.Call{Tool: "effect", Arguments: `{"a":`}, scripted.Call{Tool: "shell"}, use("read")),
		"unknown": calls(use("no such tool")),
		"refused": {{Status: http.StatusUnauthorized, Body: `{"error":{"message":"bad key"}}`}},
	})
	c := w.chat().turn("broken").turn("unknown").turn("refused").turn("fine")
	c.wantTranscript(
		"user: broken", "assistant: effect!tool.input-json shell!tool.input-json read!tool.execution", "assistant: done", "idle: succeeded",
		"user: unknown", "assistant: no such tool!tool.execution", "assistant: done", "idle: succeeded",
		"user: refused", "assistant: !provider.auth", "idle: failed !provider.auth",
		"user: fine", "assistant: done", "idle: succeeded")
	equal(t, only[session.ToolStarted](c.log()), nil)
}

func TestEffectsRunInOrderAndReadsSideBySide(t *testing.T) {
	reads, writes := newGate("peek"), newGate("poke")
	reads.Repeatable = true
	streaming := make(chan struct{})
	w := start(t, script{"go": {{
		Text: []string{"plan"}, Hold: streaming,
		Calls: []scripted.Call{effect("a"), use("peek"), use("peek"), use("peek"), use("poke"), effect("b")},
	}}}, reads.install, writes.install)
	c := w.chat().prompt("go")
	c.untilSaid("assistant: plan")
	equal(t, w.effects.all(), nil)
	close(streaming)
	w.awaitCount(&reads.entered, 3)
	equal(t, len(only[session.ToolStarted](c.log())), 1)
	reads.open()
	w.awaitCount(&writes.entered, 1)
	equal(t, len(only[session.ToolStarted](c.log())), 2)
	equal(t, w.effects.all(), []string{"a"})
	writes.open()
	c.wait()
	equal(t, w.lastRequest().Results(), []string{"did a", "passed", "passed", "passed", "passed", "did b"})
}

func TestContentFarLargerThanACommit(t *testing.T) {
	large := strings.Repeat("0123456789abcdef", 2*persistence.MaxCommitBytes/16)
	w := start(t, script{large: {{Text: []string{large}, Calls: []scripted.Call{effect(large)}}}})
	c := w.chat().turn(large)
	w.crash()
	messages := c.turn("more").messages()
	sent := w.lastRequest().Messages
	for i, text := range []string{messages[0].Input.Text, messages[1].Parts[0].Text, w.effects.all()[0], sent[1].Text, sent[2].Text} {
		if text != large {
			t.Errorf("text %d has %d bytes, not %d", i, len(text), len(large))
		}
	}
}

func TestALongTurnCostsTheSameAtEveryStep(t *testing.T) {
	var replies []scripted.Reply
	for i := range 120 {
		replies = append(replies, scripted.Reply{Text: slices.Repeat([]string{"word "}, 50), Calls: []scripted.Call{effect(fmt.Sprint(i))}})
	}
	w := start(t, script{"short": replies[:30], "long": replies})
	cost := func(prompt string) (written, replayed int64) {
		w.chat().turn(prompt)
		return w.faults.written.Swap(0), w.faults.replayed.Swap(0)
	}
	written, replayed := cost("short")
	if w4, r4 := cost("long"); w4 > written*9/2 || r4 > replayed*9/2 {
		t.Errorf("four times the steps took %d bytes and %d reads, against %d and %d", w4, r4, written, replayed)
	}
}

func TestToolsDoNotInheritSecrets(t *testing.T) {
	t.Setenv("TROUPE_PASSWORD", "hush-password")
	t.Setenv("OPENAI_API_KEY", "hush-builtin")
	t.Setenv("MOCK_TOKEN", "hush-configured")
	t.Setenv("HARMLESS", "shown")
	w := start(t, script{"go": calls(shell(`env | grep -e hush- -e HARMLESS=`))}, func(w *world) {
		w.options.Config = `{"model":"mock/m","providers":{"mock":{"settings":{"apiKey":"{env:MOCK_TOKEN}","baseURL":"` + w.modelURL + `"}}}}`
	})
	equal(t, w.chat().turn("go").transcript()[1], "assistant: shell=HARMLESS=shown")
	equal(t, w.lastRequest().Header.Get("Authorization"), "Bearer hush-configured")
}

func TestAVanishedDirectoryOrModelFailsVisibly(t *testing.T) {
	w := start(t, nil)
	noDirectory := w.create(NewSession{Directory: t.TempDir()})
	orphan := w.create(NewSession{Model: session.ModelRef{Provider: "mock", ID: "m"}})
	must(t, os.Remove(noDirectory.status().Info.Directory))
	noDirectory.turn("hi").wantTranscript("user: hi", "assistant: !workspace", "idle: failed !workspace")
	w.restart(func(w *world) { w.options.Config = "{}" })
	orphan.turn("hi").wantTranscript("user: hi", "assistant: !provider.no-route", "idle: failed !provider.no-route")
	contains(t, orphan.messages()[2].Failure.Message, "mock")
	equal(t, len(w.requests.all()), 0)
}
