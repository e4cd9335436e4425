package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/plugin"
)

func TestTheCallsOfAFailedGuardAskAPerson(t *testing.T) {
	for name, hook := range map[string]plugin.Hook{
		"before":     on(func(*plugin.ToolBefore) {}),
		"permission": on(func(*plugin.PermissionEvaluate) {}),
		"shell":      on(func(*plugin.ShellCreate) {}),
	} {
		t.Run(name, func(t *testing.T) {
			var broken atomic.Bool
			w := start(t, script{"go": calls(shell("echo ran >> effects"))},
				withSetup(func(_ context.Context, h plugin.Host) error {
					if broken.Load() {
						return errors.New("it is broken")
					}
					h.Register(hook)
					return nil
				}),
				withHooks(on(func(e *plugin.PermissionEvaluate) { e.Effect = session.Allow })))
			w.chat().turn("go")
			broken.Store(true)
			w.crash()
			c := w.chat().prompt("go")
			request := c.asked()
			equal(t, request.Preview.Unguarded, "The plugin p0, which checks such calls, has failed: it is broken")
			equal(t, request.Save, nil)
			w.wantFiles(map[string]string{"effects": "ran\n"})
			attention, err := w.Attention(w.ctx)
			must(t, err)
			equal(t, attention.Plugins, []session.FailedPlugin{{Plugin: "p0", Directory: w.dir, Error: "it is broken", Guard: true}})
			must(t, c.answer(request, session.Once))
			c.wait()
			w.wantFiles(map[string]string{"effects": "ran\nran\n"})
		})
	}
}

func TestACallThatAGuardMissedAsksThoughTheGuardIsBack(t *testing.T) {
	w := start(t, script{"go": calls(effect("a"))},
		withHooks(plugin.On(func(context.Context, *plugin.ToolBefore) error { return plugin.ErrCrashed })))
	contains(t, w.chat().prompt("go").asked().Preview.Unguarded, "crashed")
	equal(t, w.effects.all(), nil)
}

func TestAGuardsErrorLetsNoCallThrough(t *testing.T) {
	w := start(t, script{"ask": calls(effect("a")), "shell": calls(shell("echo > ran"))}, withHooks(
		plugin.On(func(context.Context, *plugin.ShellCreate) error { return errors.New("no sandbox") }),
		plugin.On(func(_ context.Context, e *plugin.PermissionEvaluate) error {
			if e.Action == "effect" {
				return errors.New("no policy")
			}
			return nil
		})))
	contains(t, w.chat().prompt("ask").asked().Preview.Unguarded, "no policy")
	equal(t, w.chat().turn("shell").transcript()[1], "assistant: shell!tool.execution")
	w.wantFiles(map[string]string{})
}
