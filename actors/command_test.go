package actors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
)

// withCommand adds a plugin's command "do".
func withCommand(execute func(context.Context, plugin.Input) error) option {
	return withHooks(on(func(e *plugin.Commands) { e.ByName["do"] = plugin.Command{Execute: execute} }))
}

func gatedCommand(g *gate) option {
	return withCommand(func(ctx context.Context, _ plugin.Input) error { return errOf(g.Run(ctx, ToolCall{})) })
}

// race sends a prompt four times at once, and returns when the session has them all.
func (c chat) race(p Prompt) (results []func() error) {
	for range 4 {
		results = append(results, inBackground(func() error { return errOf(c.send(p)) }))
	}
	c.w.eventually("the retries to arrive", func() bool { return c.w.parts.Supervisor.Requests() == 4 })
	c.status() // It queues behind them.
	return results
}

func TestRetriesRunAPluginsCommandOnce(t *testing.T) {
	g := newGate("gate")
	w := start(t, nil, gatedCommand(g))
	c, p := w.chat(), Prompt{ID: "msg_1", Command: "do"}
	results := c.race(p)
	w.awaitCount(&g.entered, 1)
	other := Prompt{ID: "msg_1", Command: "do", Text: "otherwise"}
	wantErr(t, errOf(c.send(other)), session.ErrConflict)
	g.open()
	for _, result := range results {
		must(t, result())
	}
	w.crash()
	must(t, errOf(c.send(p)))
	wantErr(t, errOf(c.send(other)), session.ErrConflict)
	equal(t, g.entered.Load(), 1)
}

func TestRetriesRunATemplatesShellOnce(t *testing.T) {
	w := start(t, nil, configured("\"commands\":{\"do\":{\"template\":\"!`echo ran >> effects; until [ -e gate ]; do sleep 0.01; done; echo hi`\"}}"))
	c, p := w.chat(), Prompt{ID: "msg_1", Command: "do"}
	results := c.race(p)
	must(t, os.WriteFile(filepath.Join(w.dir, "gate"), nil, 0o600))
	for _, result := range results {
		must(t, result())
	}
	must(t, errOf(c.send(p)))
	c.wait().wantTranscript("user: hi", "assistant: done", "idle: succeeded")
	w.wantFiles(map[string]string{"effects": "ran\n", "gate": ""})
}

func TestRetriesPassThePromptHookOnce(t *testing.T) {
	g := newGate("gate")
	w := start(t, nil, withHooks(gated[*plugin.SessionPrompt](g)))
	results := w.chat().race(Prompt{ID: "msg_1", Text: "hi"})
	g.open()
	for _, result := range results {
		must(t, result())
	}
	equal(t, g.entered.Load(), 1)
}

func TestAFailedCommandIsNotRunAgainUnderItsID(t *testing.T) {
	var ran atomic.Int32
	c := start(t, nil, withCommand(func(context.Context, plugin.Input) error { return fmt.Errorf("no luck in run %d", ran.Add(1)) })).chat()
	for range 2 {
		_, err := c.send(Prompt{ID: "msg_1", Command: "do"})
		wantErr(t, err, session.ErrInvalid)
		contains(t, err.Error(), "no luck in run 1")
	}
}

func TestAnInterruptReachesAPluginsCommand(t *testing.T) {
	g := newGate("gate")
	g.ignoreCancel = true
	var late atomic.Pointer[error]
	var w *world
	w = start(t, nil, withCommand(func(ctx context.Context, in plugin.Input) error {
		_, _ = g.Run(ctx, ToolCall{})
		_, err := w.Prompt(context.WithoutCancel(ctx), in.SessionID, Prompt{Text: "too late"})
		late.Store(&err)
		return err
	}), g.install)
	c, p := w.chat(), Prompt{ID: "msg_1", Command: "do"}
	results := c.race(p)
	w.awaitCount(&g.entered, 1)
	equal(t, c.interrupt(Interrupt{}), true)
	w.awaitCount(&g.cancelled, 1)
	equal(t, c.status().State, session.Cancelling)
	g.open()
	for _, result := range results {
		wantErr(t, result(), session.ErrConflict)
	}
	wantErr(t, *late.Load(), session.ErrConflict)
	c.until(session.Idle)
	wantErr(t, errOf(c.send(p)), session.ErrConflict)
	equal(t, g.entered.Load(), 1)
}

func TestAnInterruptedCommandThatReturnsNoErrorHasNotSucceeded(t *testing.T) {
	g := newGate("gate")
	w := start(t, nil, withCommand(func(ctx context.Context, _ plugin.Input) error {
		_, _ = g.Run(ctx, ToolCall{})
		return nil
	}))
	c, p := w.chat(), Prompt{ID: "msg_1", Command: "do"}
	sent := inBackground(func() error { return errOf(c.send(p)) })
	w.awaitCount(&g.entered, 1)
	equal(t, c.interrupt(Interrupt{}), true)
	wantErr(t, sent(), session.ErrConflict)
	wantErr(t, errOf(c.send(p)), session.ErrConflict)
}

func TestACommandThatACrashCutShortIsNotRunAgain(t *testing.T) {
	g := newGate("gate")
	w := start(t, nil, gatedCommand(g))
	c, p := w.chat(), Prompt{ID: "msg_1", Command: "do"}
	host := w.Host
	sent := inBackground(func() error { return errOf(host.Prompt(w.ctx, c.id, p)) })
	w.awaitCount(&g.entered, 1)
	w.crash()
	equal(t, sent() != nil, true)
	_, err := c.send(p)
	wantErr(t, err, session.ErrConflict)
	contains(t, err.Error(), "may have done part of its work")
	equal(t, g.entered.Load(), 1)
}

func TestACommandOutlivesItsOwnInterrupt(t *testing.T) {
	var w *world
	w = start(t, script{"go": stalls("hm")}, withCommand(func(ctx context.Context, in plugin.Input) error {
		_, err := w.Interrupt(ctx, in.SessionID, Interrupt{})
		return errors.Join(err, w.Wait(ctx, in.SessionID), errOf(w.Prompt(ctx, in.SessionID, Prompt{ID: in.ID, Text: "instead"})))
	}))
	c := w.chat().prompt("go")
	c.untilSaid("assistant: hm")
	for range 2 {
		must(t, errOf(c.send(Prompt{ID: "msg_1", Command: "do"})))
	}
	equal(t, c.wait().transcript()[2:], []string{"idle: interrupted", "user: instead", "assistant: done", "idle: succeeded"})
}
