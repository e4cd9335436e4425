package actors

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func (c chat) startTurn(p Prompt, o TurnOptions) *Turn {
	c.w.t.Helper()
	turn, err := c.w.StartTurn(c.w.ctx, c.id, p, o)
	must(c.w.t, err)
	return turn
}

// follow describes a turn's events, with a subagent's in brackets, until the loop ends or
// an event of the kind last has come.
func (c chat) follow(turn *Turn, last EventKind) (string, error) {
	var lines []string
	for e, err := range turn.Events(c.w.ctx) {
		if err != nil {
			return strings.Join(lines, ", "), err
		}
		line := string(e.Kind)
		switch e.Kind {
		case EventStreamed:
			continue
		case EventText:
			line = e.Text
		case EventCall, EventResult:
			line += " " + e.Tool
		}
		if e.Session != c.id {
			line = "[" + line + "]"
		}
		lines = append(lines, line)
		if e.Kind == last {
			break
		}
	}
	return strings.Join(lines, ", "), nil
}

func (c chat) wantEvents(turn *Turn, last EventKind, want string, wantEnd error) {
	c.w.t.Helper()
	got, err := c.follow(turn, last)
	if got != want || !errors.Is(err, wantEnd) {
		c.w.t.Fatalf("got %q and %v, want %q and %v", got, err, want, wantEnd)
	}
}

func TestATurnYieldsSubagentsInOrderLiveAndAfterwards(t *testing.T) {
	c := start(t, nested, nesting("")).chat()
	const want = "call subagent, [call subagent], [done], [result subagent], [done], result subagent, done"
	prompt := Prompt{ID: "msg_1", Text: "go"}
	c.wantEvents(c.startTurn(prompt, TurnOptions{}), "", want, nil)
	c.turn("later")
	c.wantEvents(c.startTurn(prompt, TurnOptions{}), "", want, nil)
}

func TestATurnLongerThanABatchLosesNothing(t *testing.T) {
	var many []scripted.Call
	for i := range 40 {
		many = append(many, effect(fmt.Sprint(i)))
	}
	c := start(t, script{"go": calls(delegate("work")), "work": calls(many...)}).chat()
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	c.wait()
	got, err := c.follow(turn, "")
	must(t, err)
	equal(t, strings.Count(got, "[result "), len(many))
	equal(t, strings.HasSuffix(got, "[done], result subagent, done"), true)
}

func TestATurnStreamsTextOnceAndStops(t *testing.T) {
	c := start(t, script{"go": stalls("so far")}).chat()
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	c.wantEvents(turn, EventText, "so far", nil)

	ended, cancel := context.WithCancel(c.w.ctx)
	cancel()
	var last error
	for _, last = range turn.Events(ended) {
	}
	wantErr(t, last, context.Canceled)

	must(t, turn.Stop(c.w.ctx))
	equal(t, c.status().State, session.Idle)
	c.wantEvents(turn, "", "", ErrInterrupted)

	next := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	c.wantEvents(next, EventText, "so far", nil)
	must(t, turn.Stop(c.w.ctx)) // It has ended, so the next turn goes on.
	equal(t, c.status().State, session.Running)
	must(t, c.w.Delete(c.w.ctx, c.id))
	c.wantEvents(next, "", "", ErrDeleted)
}

func TestATurnYieldsApprovalsAndEndsWhenTheSessionMovesOn(t *testing.T) {
	w := start(t, script{"go": calls(shell("true")), "next": {scripted.Say("other")}})
	c := w.create(NewSession{Rules: []session.Rule{{Action: "shell", Resource: "*", Effect: session.Ask}}})
	first := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	c.wantEvents(first, EventAsked, "call shell, asked", nil)
	second := c.startTurn(Prompt{Text: "next", Delivery: session.Queue}, TurnOptions{})
	c.wantEvents(second, EventAsked, "asked", nil) // It keeps this prompt waiting too.
	must(t, c.answer(c.asked(), session.Once))
	c.wantEvents(first, "", "settled, result shell, done", nil)
	c.wantEvents(second, "", "settled, other", nil)
}

func TestATurnWhosePromptIsNotDeliveredEnds(t *testing.T) {
	c := start(t, script{"go": stalls("so far")}).chat().prompt("go")
	c.w.eventually("a model call", func() bool { return len(c.w.requests.all()) == 1 })
	dropped := c.startTurn(Prompt{Text: "a", Delivery: session.Queue}, TurnOptions{})
	parked := c.startTurn(Prompt{Text: "b", Delivery: session.Queue}, TurnOptions{})
	must(t, c.w.DropItem(c.w.ctx, c.id, dropped.PromptID()))
	c.wantEvents(dropped, "", "", ErrInterrupted)
	c.interrupt(Interrupt{})
	c.wantEvents(parked, "", "", ErrInterrupted)
}

func TestAFailedTurnEndsWithItsFailure(t *testing.T) {
	c := start(t, script{"go": {{Status: http.StatusBadRequest}}}).chat()
	_, err := c.follow(c.startTurn(Prompt{Text: "go"}, TurnOptions{}), "")
	failure, ok := errors.AsType[*session.Failure](err)
	if !ok || failure.Status != http.StatusBadRequest {
		t.Fatalf("got %v", err)
	}
}

func TestATurnReportsABudgetPauseAndGoesOn(t *testing.T) {
	c := start(t, nested, nesting("")).chat().limit(session.Budget{Steps: 2})
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	_, err := c.follow(turn, "")
	blocked, ok := errors.AsType[*BlockedError](err)
	if !ok || blocked.Status.Paused == nil {
		t.Fatalf("got %v", err)
	}
	c.limit(session.Budget{Steps: 100})
	got, err := c.follow(turn, "")
	must(t, err)
	equal(t, strings.HasSuffix(got, "result subagent, done"), true)
}

func TestATurnInAnUnknownSessionDoesNotHang(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(use("gate"))}, g.install)
	c := w.chat()
	running := Prompt{ID: "msg_1", Text: "go"}
	c.wantEvents(c.startTurn(running, TurnOptions{}), EventCall, "call gate", nil)
	w.awaitCount(&g.entered, 1)
	pending := Prompt{ID: "msg_2", Text: "next", Delivery: session.Queue}
	c.startTurn(pending, TurnOptions{})
	w.crash()
	c.until(session.Unknown)

	_, err := c.follow(c.startTurn(running, TurnOptions{}), "")
	if _, ok := errors.AsType[*session.Failure](err); !ok {
		t.Errorf("the running turn ended with %v", err)
	}
	_, err = c.follow(c.startTurn(pending, TurnOptions{}), "")
	if blocked, ok := errors.AsType[*BlockedError](err); !ok || blocked.Status.State != session.Unknown {
		t.Errorf("the pending turn ended with %v", err)
	}
}

func TestATurnWaitsForBackgroundSubagentsOnRequest(t *testing.T) {
	hold := make(chan struct{})
	task := map[string]any{"agent": "general", "description": "Task", "prompt": "work", "background": true}
	w := start(t, script{"go": calls(scripted.Use("subagent", task)), "work": {{Text: []string{"working"}, Hold: hold}}})
	prompt := Prompt{ID: "msg_1", Text: "go"}
	waiting := func() (chat, *Turn) {
		c := w.chat()
		c.wantEvents(c.startTurn(prompt, TurnOptions{}), "", "call subagent, result subagent, done", nil)
		return c, c.startTurn(prompt, TurnOptions{WaitForSubagents: true})
	}

	c, turn := waiting()
	must(t, turn.Stop(w.ctx))
	_, err := c.follow(turn, "")
	wantErr(t, err, ErrInterrupted)
	equal(t, c.status().Subagents, nil)

	c, turn = waiting()
	c.wantEvents(turn, EventText, "call subagent, result subagent, done", nil)
	c.wantEvents(turn, EventText, "[working]", nil)
	close(hold)
	c.wantEvents(turn, "", "done", nil)
}
