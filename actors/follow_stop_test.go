package actors

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// blocked reads a turn until it is blocked, and returns the status that says why.
func (c chat) blocked(turn *Turn) session.Status {
	c.w.t.Helper()
	got, err := c.follow(turn, "")
	blocked, ok := errors.AsType[*BlockedError](err)
	if !ok {
		c.w.t.Fatalf("got %q and %v, want a BlockedError", got, err)
	}
	return blocked.Status
}

// cancelUntilStuck interrupts a session whose work is in a gate that ignores the cancel.
func (c chat) cancelUntilStuck(g *gate) {
	c.w.t.Helper()
	c.w.awaitCount(&g.entered, 1)
	c.interrupt(Interrupt{All: true})
	c.w.awaitCount(&g.cancelled, 1)
	c.w.elapse(time.Hour, "a stuck cancel", func() bool { return c.status().Stuck })
}

func newStuckGate() *gate {
	g := newGate("stuck")
	g.ignoreCancel = true
	return g
}

func TestStoppingAPendingTurnLeavesTheRunningOneAlone(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"go": calls(use("gate"))}, g.install)
	c := w.chat()
	running := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	w.awaitCount(&g.entered, 1)
	pending := c.startTurn(Prompt{Text: "next", Delivery: session.Queue}, TurnOptions{})
	must(t, pending.Stop(w.ctx))
	c.wantEvents(pending, "", "", ErrInterrupted)
	g.open()
	c.wantEvents(running, "", "call gate, result gate, done", nil)
	c.wait().wantTranscript("user: go", "assistant: gate=passed", "assistant: done", "idle: succeeded")
}

func TestStopWaitsForTheJoinButNotForTheNextTurn(t *testing.T) {
	stuck := newStuckGate()
	w := start(t, script{"go": calls(use("stuck")), "next": stalls("so far")}, stuck.install)
	c := w.chat()
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	w.awaitCount(&stuck.entered, 1)
	stopped := inBackground(func() error {
		if err := turn.Stop(w.ctx); err != nil {
			return err
		}
		status, err := w.Status(w.ctx, c.id)
		if err == nil && status.State == session.Cancelling {
			return errors.New("Stop returned before the join")
		}
		return err
	})
	w.awaitCount(&stuck.cancelled, 1)
	next := c.startTurn(Prompt{Text: "next"}, TurnOptions{})
	stuck.open()
	must(t, stopped())
	c.wantEvents(next, EventText, "so far", nil)
}

func TestATurnReportsAStuckCancelAndEndsAfterTheJoin(t *testing.T) {
	stuck := newStuckGate()
	c := start(t, script{"go": calls(use("stuck"))}, stuck.install).chat()
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	c.cancelUntilStuck(stuck)
	equal(t, c.blocked(turn).Stuck, true)
	stuck.open()
	c.wantEvents(turn, "", "result stuck", ErrInterrupted)
}

func TestATurnIsNotOverWhileItsBackgroundSubagentIsStuck(t *testing.T) {
	stuck := newStuckGate()
	task := map[string]any{"agent": "general", "description": "Task", "prompt": "work", "background": true}
	w := start(t, script{"go": calls(scripted.Use("subagent", task)), "work": calls(use("stuck"))}, stuck.install)
	c := w.chat()
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{WaitForSubagents: true})
	c.wait().cancelUntilStuck(stuck)
	equal(t, c.blocked(turn).Stuck, true)
	stuck.open()
	c.wait()
	got, err := c.follow(turn, "")
	if _, queued := errors.AsType[*BlockedError](err); queued { // The subagent was stuck too.
		got, err = c.follow(turn, "")
	}
	wantErr(t, err, ErrInterrupted)
	contains(t, got, "[result stuck]")
}

func TestATurnInAQuarantinedSessionDoesNotHang(t *testing.T) {
	stuck := newStuckGate()
	w := start(t, script{"go": calls(use("stuck"))}, stuck.install)
	c := w.chat()
	running := Prompt{ID: "msg_1", Text: "go"}
	c.startTurn(running, TurnOptions{})
	c.cancelUntilStuck(stuck)
	pending := Prompt{ID: "msg_2", Text: "next"}
	c.startTurn(pending, TurnOptions{})
	w.faults.onAppend(refuseAll)
	stuck.open()
	w.crash()
	c.until(session.Quarantined)

	_, err := c.follow(c.startTurn(running, TurnOptions{}), "")
	if _, ok := errors.AsType[*session.Failure](err); !ok {
		t.Errorf("the running turn ended with %v", err)
	}
	turn := c.startTurn(pending, TurnOptions{})
	equal(t, c.blocked(turn).State, session.Quarantined)
	must(t, turn.Stop(w.ctx))
	c.wantEvents(turn, "", "", ErrInterrupted)
	equal(t, c.status().State, session.Quarantined)
}

func TestATurnThatADeleteCutsShortSaysSo(t *testing.T) {
	stuck := newStuckGate()
	w := start(t, script{"go": stalls("so far"), "work": calls(use("stuck"))}, stuck.install)
	c := w.chat()
	w.create(NewSession{Parent: c.id}).prompt("work") // It keeps its parent from being erased.
	w.awaitCount(&stuck.entered, 1)
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	c.wantEvents(turn, EventText, "so far", nil)
	deleted := inBackground(func() error { return w.Delete(w.ctx, c.id) })
	c.wantEvents(turn, "", "", ErrDeleted)
	stuck.open()
	must(t, deleted())
}

func TestStoppingATurnThatIsBeingDeletedSucceeds(t *testing.T) {
	stuck := newStuckGate()
	w := start(t, script{"go": calls(use("stuck"))}, stuck.install)
	c := w.chat()
	turn := c.startTurn(Prompt{Text: "go"}, TurnOptions{})
	w.awaitCount(&stuck.entered, 1)
	deleted := inBackground(func() error { return w.Delete(w.ctx, c.id) })
	w.awaitCount(&stuck.cancelled, 1)

	// The session now refuses commands. Its work is not over, so Stop can only run out of time.
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	w.parts.Sessions = cancelOnNotFound{w.parts.Sessions, cancel}
	wantErr(t, turn.Stop(ctx), context.Canceled)
	stuck.open()
	must(t, turn.Stop(w.ctx))
	must(t, deleted())
}

// cancelOnNotFound calls cancel when a request finds no session.
type cancelOnNotFound struct {
	op.Sessions
	cancel func()
}

func (s cancelOnNotFound) Send(ctx context.Context, e op.Envelope) (op.Reply, error) {
	reply, err := s.Sessions.Send(ctx, e)
	if errors.Is(err, session.ErrNotFound) {
		s.cancel()
	}
	return reply, err
}
