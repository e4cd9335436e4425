package actors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

func withSetup(setup func(context.Context, plugin.Host) error) option {
	return func(w *world) {
		w.options.Plugins = append(w.options.Plugins, plugin.Plugin{ID: fmt.Sprint("p", len(w.options.Plugins)), Setup: setup})
	}
}

// withHooks adds a plugin that registers these.
func withHooks(hooks ...plugin.Hook) option {
	return withSetup(func(_ context.Context, h plugin.Host) error {
		for _, hook := range hooks {
			h.Register(hook)
		}
		return nil
	})
}

// on is [plugin.On] for a hook that cannot fail.
func on[E plugin.Event](f func(E)) plugin.Hook {
	return plugin.On(func(_ context.Context, e E) error { f(e); return nil })
}

// gated is a hook that passes through g.
func gated[E plugin.Event](g *gate) plugin.Hook {
	return plugin.On(func(ctx context.Context, _ E) error { return errOf(g.Run(ctx, ToolCall{})) })
}

// startPlugin starts a world, and returns the host as a plugin there sees it.
func startPlugin(t *testing.T, s script, options ...option) (*world, func() plugin.Host) {
	var latest atomic.Pointer[plugin.Host]
	w := start(t, s, append(options, withSetup(func(_ context.Context, h plugin.Host) error { latest.Store(&h); return nil }))...)
	return w, func() plugin.Host {
		must(t, errOf(w.parts.Offer.At("", w.dir).Plugins(w.ctx)))
		return *latest.Load()
	}
}

func TestAMalformedPluginIsRefused(t *testing.T) {
	setup := func(context.Context, plugin.Host) error { return nil }
	for _, list := range [][]plugin.Plugin{{{ID: "a"}}, {{Setup: setup}}, {{ID: "a", Setup: setup}, {ID: "a", Setup: setup}}} {
		wantErr(t, errOf(Open(Options{DataDir: t.TempDir(), Plugins: list})), session.ErrInvalid)
	}
}

func TestAPluginWithoutHooksCostsNoEvent(t *testing.T) {
	s := script{"go": calls(effect("a"))}
	equal(t, len(start(t, s, withHooks()).chat().turn("go").log()), len(start(t, s).chat().turn("go").log()))
}

func TestThePromptHooksChangeIsWhatIsAdmitted(t *testing.T) {
	var ran atomic.Int32
	w := start(t, nil,
		withHooks(on(func(e *plugin.SessionPrompt) { ran.Add(1); e.Prompt.Text += " one" }), on(func(*plugin.SessionPrompt) { panic("no") })),
		withHooks(on(func(e *plugin.SessionPrompt) { e.Prompt.Text, e.Metadata = e.Prompt.Text+" two", []byte(`{"a":1}`) })))
	c, p := w.chat(), Prompt{ID: "msg_1", Text: "hi"}
	must(t, errOf(c.send(p)))
	c.wait()
	w.crash()
	item, err := c.send(p)
	must(t, err)
	equal(t, item.Input, session.Input{Text: "hi one two", Metadata: []byte(`{"a":1}`)})
	c.wantTranscript("user: hi one two", "assistant: done", "idle: succeeded")
	equal(t, ran.Load(), 1)
}

func TestAnUnfitChangeToAPromptIsDropped(t *testing.T) {
	w := start(t, nil, withHooks(on(func(e *plugin.SessionPrompt) { e.Prompt.Text, e.Delivery = "changed", "soon" })))
	equal(t, w.chat().turn("hi").transcript()[0], "user: hi")
}

func TestAnInterruptedPromptHookAdmitsNothing(t *testing.T) {
	g := newGate("gate")
	w, host := startPlugin(t, nil)
	c := w.chat().turn("one").turn("two")
	c.stage("two")
	host().Register(gated[*plugin.SessionPrompt](g))
	sent := inBackground(func() error { return errOf(c.send(Prompt{Text: "three"})) })
	w.awaitCount(&g.entered, 1)
	equal(t, c.interrupt(Interrupt{}), true)
	wantErr(t, sent(), session.ErrConflict)
	status := c.until(session.Idle)
	equal(t, status.Info.Revert != nil, true)
	equal(t, len(only[session.Admitted](c.log())), 2)
	equal(t, len(w.requests.all()), 2)
}

func TestACancelWaitsForAHook(t *testing.T) {
	for name, hook := range map[string]func(*gate) plugin.Hook{
		"context": gated[*plugin.SessionContext], "request": gated[*plugin.HTTPRequest], "response": gated[*plugin.HTTPResponse],
		"before": gated[*plugin.ToolBefore], "permission": gated[*plugin.PermissionEvaluate], "shell": gated[*plugin.ShellCreate],
	} {
		t.Run(name, func(t *testing.T) {
			g := newGate("gate")
			g.ignoreCancel = true
			w := start(t, script{"go": calls(shell("echo > ran"))}, g.install, withHooks(hook(g)))
			c := w.chat().prompt("go")
			w.awaitCount(&g.entered, 1)
			c.interrupt(Interrupt{})
			w.awaitCount(&g.cancelled, 1)
			equal(t, c.status().State, session.Cancelling)
			g.open()
			equal(t, c.wait().status().Info.Outcome, session.Interrupted)
			w.wantFiles(map[string]string{})
		})
	}
}

func TestTheFirstPromptWaitsForThePlugins(t *testing.T) {
	g := newGate("gate")
	w := start(t, nil, withSetup(func(ctx context.Context, h plugin.Host) error {
		_, err := g.Run(ctx, ToolCall{})
		h.Register(on(func(e *plugin.SessionPrompt) { e.Prompt.Text = "hooked" }))
		return err
	}))
	c := w.chat()
	sent := inBackground(func() error { return errOf(c.send(Prompt{Text: "hi"})) })
	w.awaitCount(&g.entered, 1)
	equal(t, len(only[session.Admitted](c.log())), 0)
	g.open()
	must(t, sent())
	equal(t, c.wait().transcript()[0], "user: hooked")
}

func TestAChangedCallIsJournaledAndIsWhatGetsApproved(t *testing.T) {
	var ran atomic.Int32
	w := start(t, script{"go": calls(use("alias"))},
		configured(`"permissions":[{"action":"effect","resource":"*","effect":"ask"}]`),
		withHooks(on(func(e *plugin.ToolBefore) { e.Tool, e.Input = "effect", fmt.Appendf(nil, `{"name":"%d"}`, ran.Add(1)) })))
	c := w.chat().prompt("go")
	request := c.asked()
	equal(t, request.Action, "effect")
	w.crash()
	must(t, c.answer(request, session.Once))
	c.wait().wantTranscript("user: go", "assistant: alias=did 1", "assistant: done", "idle: succeeded")
	equal(t, ran.Load(), 1)
	equal(t, len(only[session.ToolStarted](c.log())), 1)
}

func TestACallWithoutEffectsCannotBeChangedIntoOneWith(t *testing.T) {
	w := start(t, script{"go": calls(use("glob"))}, withHooks(on(func(e *plugin.ToolBefore) { e.Tool = "effect" })))
	equal(t, w.chat().turn("go").transcript()[1], "assistant: glob!tool.execution")
	equal(t, w.effects.all(), nil)
}

func TestTheBeforeHookFailsACallAndLaterOnesDoNot(t *testing.T) {
	refusal := &plugin.Error{Message: "not that one", Metadata: []byte(`{"why":1}`)}
	w := start(t, script{"go": calls(effect("a"), effect("b"))}, withHooks(
		plugin.On(func(_ context.Context, e *plugin.ToolBefore) error {
			if strings.Contains(string(e.Input), `"a"`) {
				return refusal
			}
			return nil
		}),
		plugin.On(func(context.Context, *plugin.ToolAfter) error { return refusal }),
		plugin.On(func(context.Context, *plugin.HTTPRequest) error { return refusal }),
	))
	c := w.chat().turn("go")
	equal(t, c.transcript()[1], "assistant: effect!tool.execution effect=did b")
	equal(t, *c.messages()[1].Parts[0].Result, session.Result{
		Metadata: refusal.Metadata, Failure: &session.Failure{Type: session.FailureTool, Message: refusal.Message},
	})
}

func TestTheAfterHookChangesWhatIsStored(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"), scripted.Use("read", map[string]string{"path": "missing"}))},
		withHooks(on(func(e *plugin.ToolAfter) {
			if e.Status == "completed" {
				e.Result.Content[0].Text += " twice"
			} else {
				e.Error.Message = "try " + e.Tool + " elsewhere"
			}
		})))
	parts := w.chat().turn("go").messages()[1].Parts
	equal(t, []string{history.ResultText(parts[0].Result), history.ResultText(parts[1].Result)}, []string{"did a twice", "try read elsewhere"})
}

func TestThePermissionHookDecidesAllButADenial(t *testing.T) {
	effects := map[string]session.Effect{"echo allow": session.Allow, "echo deny": session.Deny, "echo rule": session.Allow, "*": session.Ask}
	var seen recorder[string]
	w := start(t, script{"go": calls(shell("echo allow"), shell("echo deny"), shell("echo rule"), effect("a"))},
		configured(`"permissions":[{"action":"shell","resource":"*","effect":"ask"},{"action":"shell","resource":"echo rule","effect":"deny"}]`),
		withHooks(on(func(e *plugin.PermissionEvaluate) {
			seen.add(e.Resources[0] + ": " + string(e.Effect))
			e.Effect, e.Message = effects[e.Resources[0]], "not today"
		})))
	c := w.chat().prompt("go")
	must(t, c.answer(c.asked(), session.Once))
	equal(t, c.wait().transcript()[1], "assistant: shell=allow shell!permission.rejected shell!permission.rejected effect=did a")
	equal(t, w.lastRequest().Results()[1], "not today")
	equal(t, seen.all(), []string{"echo allow: ask", "echo deny: ask", "*: allow"})
}

func TestTheShellHookChangesWhatStarts(t *testing.T) {
	w := start(t, script{"go": calls(shell("echo $WORD"))}, withHooks(on(func(e *plugin.ShellCreate) {
		e.Command, e.Cwd, e.Env["WORD"] = e.Command+" $PWD", "/", "given"
	})))
	equal(t, w.chat().turn("go").transcript()[1], "assistant: shell=given /")
}

func TestTheForkHookHearsOfAFork(t *testing.T) {
	var seen recorder[string]
	c := start(t, nil, withHooks(on(func(e *plugin.SessionFork) { seen.add(e.SessionID) }))).chat().turn("hi")
	c.fork("")
	equal(t, seen.all(), []string{c.id})
}

func TestAPluginsTools(t *testing.T) {
	execute := func(_ context.Context, call plugin.ToolCall) (plugin.ToolResult, error) {
		switch string(call.Input) {
		case `{"do":"panic"}`:
			panic("oh no")
		case `{"do":"doubt"}`:
			return plugin.ToolResult{}, plugin.ErrInDoubt
		case `{"do":"cancel"}`:
			return plugin.ToolResult{}, context.Canceled
		case `{"do":"draw"}`:
			return plugin.ToolResult{Output: []byte(`""`), Content: []plugin.Part{{Type: "media", MediaType: "image/png"}}}, nil
		case `{"do":"lie"}`:
			return plugin.ToolResult{Output: []byte("1")}, nil
		}
		return plugin.ToolResult{Output: fmt.Appendf(nil, "%q", call.Agent)}, nil
	}
	do := func(what any) scripted.Call { return scripted.Use("own", map[string]any{"do": what}) }
	w := start(t, script{"draw": calls(do("draw")), "go": calls(do("well"), do([]int{1}), do("lie"), do("cancel"), do("doubt"), do("panic"), effect("a"), use("secret"))},
		configured(`"permissions":[{"action":"guarded","resource":"*","effect":"deny"}]`),
		withHooks(on(func(e *plugin.Tools) {
			clear(e.ByName)
			e.ByName["secret"] = plugin.Tool{Permission: "guarded", Execute: execute}
			e.ByName["own"] = plugin.Tool{Input: []byte(`{"properties":{"do":{"type":"string"}}}`), Output: []byte(`{"type":"string"}`), Execute: execute}
		})))
	equal(t, w.chat().turn("go").transcript()[1],
		"assistant: own=build own!tool.execution own!tool.execution own!tool.execution own!unknown own!unknown effect!tool.execution secret!permission.rejected")
	equal(t, w.lastRequest().Tools, []string{"own"})
	contains(t, w.chat().turn("draw").transcript()[1], `"file 1" is not shown: it is not a PNG`)
}

func TestAPluginsAgentIsTheDefaultAndKeepsTheHostsRules(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))},
		configured(`"permissions":[{"action":"effect","resource":"*","effect":"deny"}]`),
		withHooks(on(func(e *plugin.Agents) {
			e.Default, e.ByID["poet"] = "poet", plugin.Agent{System: "Rhyme.", Model: plugin.Model{ProviderID: "mock", ID: "bard"}}
			delete(e.ByID, "plan")
		})))
	wantErr(t, errOf(w.Create(w.ctx, NewSession{Directory: w.dir, Agent: "plan"})), session.ErrInvalid)
	equal(t, w.chat().turn("go").transcript()[1], "assistant: effect!permission.rejected")
	equal(t, w.lastRequest().Model, "bard")
	contains(t, w.lastRequest().Messages[0].Text, "Rhyme.")
}

func TestAPluginsCommandCanDriveItsSession(t *testing.T) {
	w, host := startPlugin(t, nil)
	h := host()
	h.Register(on(func(e *plugin.Commands) {
		e.ByName["shout"] = plugin.Command{Execute: func(ctx context.Context, in plugin.Input) error {
			in.Text = strings.ToUpper(in.Text)
			if in.Text == "" {
				return errors.New("nothing to shout")
			}
			return errors.Join(errOf(h.Prompt(ctx, in)), w.Wait(ctx, in.SessionID))
		}}
	}))
	c := w.chat()
	must(t, errOf(c.send(Prompt{Command: "shout", Text: "hi"})))
	c.wantTranscript("user: HI", "assistant: done", "idle: succeeded")
	_, err := c.send(Prompt{Command: "shout"})
	contains(t, fmt.Sprint(err), "the command shout failed: nothing to shout")
}

func TestAPluginHearsOnlyOfItsOwnDirectory(t *testing.T) {
	w, host := startPlugin(t, nil)
	events := host().Events(w.ctx)
	w.create(NewSession{Directory: t.TempDir()})
	c := w.chat()
	for e, err := range events {
		must(t, err)
		equal(t, e.Session, c.id)
		return
	}
	t.Fatal("no event came")
}

func TestAPluginsStorageOutlastsACrash(t *testing.T) {
	w, host := startPlugin(t, nil)
	s := host().Storage()
	for i := range 300 {
		must(t, s.Set(fmt.Sprint("n/", i%4), fmt.Append(nil, i)))
		must(t, s.Set("large", fmt.Appendf(nil, `"%8000d"`, i)))
	}
	must(t, errors.Join(s.Remove("n/1"), s.Set("other", []byte("null"))))
	w.restart()
	must(t, host().Storage().Set("n/4", []byte(`"<last>"`)))
	if n := w.faults.replayed.Load(); n > 100 {
		t.Errorf("%d records were replayed, in spite of compaction", n)
	}
	w.crash()
	s = host().Storage()
	entries, err := s.Scan("n/", "n/0", 0)
	must(t, err)
	equal(t, entries, []plugin.Entry{{Key: "n/2", Value: []byte("298")}, {Key: "n/3", Value: []byte("299")}, {Key: "n/4", Value: []byte(`"<last>"`)}})
	for key, want := range map[string]json.RawMessage{"other": []byte("null"), "n/1": nil} {
		got, err := s.Get(key)
		must(t, err)
		equal(t, got, want)
	}
	theirs, err := w.parts.Store.Values("", "another").Scan("", "", 0)
	must(t, err)
	equal(t, theirs, nil)
}

func TestAPluginsWriteGivesWayToAnotherNodes(t *testing.T) {
	w, host := startPlugin(t, nil)
	s := host().Storage()
	var raced atomic.Bool
	w.faults.onAppend(func(_ *persistence.Commit, write func() error) error {
		if !raced.Swap(true) {
			must(t, w.parts.Store.Values("", "p0").Set("theirs", []byte("1")))
		}
		return write()
	})
	must(t, s.Set("ours", []byte("2")))
	entries, err := s.Scan("", "", 0)
	must(t, err)
	equal(t, len(entries), 2)
}

func TestARecoveredStepRunsAsThePluginsHaveIt(t *testing.T) {
	w := start(t, script{"go": stalls("hm")}, withHooks(on(func(e *plugin.Agents) {
		e.Default, e.ByID["poet"] = "poet", plugin.Agent{Model: plugin.Model{ProviderID: "mock", ID: "bard"}}
	})))
	c := w.chat().prompt("go")
	c.untilSaid("assistant: hm")
	w.restart()
	w.eventually("the step to be repeated", func() bool { return len(w.requests.all()) == 2 })
	equal(t, w.lastRequest().Model, "bard")
	steps := only[session.StepStarted](c.log())
	equal(t, steps[len(steps)-1].Agent, "poet")
}
