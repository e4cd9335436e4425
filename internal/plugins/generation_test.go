package plugins

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/plugin"
)

func TestAFailingTransformDisablesOnlyItsPlugin(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "earlier 1")
		w.script("b", "broken 1 fail-transform")
		w.script("c", "later 1")
		w.loads("+earlier@1 +broken@1 +later@1 -broken@1")
		w.wantWorking("earlier@1", "later@1")
		f := w.failure("broken")
		equal(w, f.Message, "Plugin disabled after command.transform failed. Check server logs for details.")
		equal(w, regexp.MustCompile(`^err_[0-9a-f]{8}$`).MatchString(f.Ref), true)
		for id, want := range map[string]string{"broken": rpcUnavailable, "later": rpcNoMethod} {
			_, err := w.at().Call(w.Context(), id, "any", nil)
			failed, _ := errors.AsType[*plugin.Error](err)
			equal(w, failed.Type, want)
		}
	})
}

func TestAFailedRevisionIsNeverLoadedAgain(t *testing.T) {
	for _, fault := range []string{"fail-transform", "fail-setup"} {
		run(t, trusted, func(w *world) {
			w.script("b", "earlier 1")
			w.script("c", "broken 1 "+fault)
			w.script("d", "later 1")
			w.at()
			synctest.Wait()
			w.events = nil
			failure := w.failure("broken")

			w.script("b", "earlier 2")
			w.reloads("-later@1 -earlier@1 +earlier@2 +later@1")
			w.script("a", "first 1")
			w.remove("b")
			w.reloads("-later@1 -earlier@2 +first@1 +later@1")
			equal(w, w.failure("broken"), failure)

			w.script("c", "broken 2")
			w.reloads("-later@1 +broken@2 +later@1")
			w.wantWorking("first@1", "broken@2", "later@1")
		})
	}
}

func TestNoCleanUpDelaysAReplacement(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "first 1")
		w.script("b", "slow 1 hang-cleanup")
		w.loads("+first@1 +slow@1")
		began := time.Now()
		w.at().activate(nil)
		equal(w, time.Since(began), cleanupWait)
		w.pass(0, "-slow@1")
		w.script("b", "slow 2 hang-cleanup")
		w.reloads("+first@1 +slow@2")
		w.pass(cleanupTimeout, "-first@1")

		w.host("slow").Fail(errors.New("it has died"))
		w.script("b", "slow 3")
		w.pass(pollInterval+debounce, "-slow@2 +slow@3")
	})
}

func TestAFailedReplacementRestoresAHealthyGeneration(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "first 1")
		w.script("b", "p 1")
		w.loads("+first@1 +p@1")
		w.script("b", "p 2 import missing")
		w.reloads("-p@1 +p@1")
		w.wantWorking("first@1", "p@1")
		equal(w, w.failure("p").Message, "it does not compile")

		w.script("b", "p 3 fail-setup")
		time.Sleep(time.Second)
		w.wantWorking("first@1", "p@1")
		equal(w, w.failure("p").Message, "its setup says no")
		synctest.Wait()
		w.events = nil
		w.script("a", "first 2")
		w.reloads("-p@1 -first@1 +first@2 +p@1")
	})
}

func TestAGenerationWithAPendingFailureIsNotRestored(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1")
		w.loads("+p@1")
		w.host("p").Register(plugin.On(func(context.Context, *plugin.Agents) error {
			time.Sleep(2 * time.Second) // The new revision is found meanwhile.
			return errors.New("no")
		}))
		w.script("a", "p 2 import missing")
		w.pass(3*time.Second, "-p@1")
		w.wantWorking()
		equal(w, w.failure("p").Message, "it does not compile")
	})
}

func TestACrashingObserverBlocksNothing(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1")
		w.loads("+p@1")
		heard := make(chan any, 8)
		w.Listen(func(identity.Scope, any) { panic("no") })
		w.Listen(func(_ identity.Scope, news any) { heard <- news })
		w.host("p").Fail(errors.New("it has died"))
		w.pass(0, "-p@1")
		equal[any](w, <-heard, Updated{Plugins: true})
		equal(w, w.failure("p").Message, "it has died")
		w.wantWorking()
	})
}

func TestAMissingImportIsWatched(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1 import lib/not/yet")
		w.loads("")
		equal(w, w.failure("").Message, "it does not compile")
		w.write("lib/not/yet", "")
		w.reloads("+p@1")
	})
}

func TestABurstOfEditsLoadsOnce(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 0")
		w.loads("+p@0")
		for version := range strings.SplitSeq("123456789", "") {
			w.script("a", "p "+version)
			time.Sleep(debounce * 9 / 10)
		}
		w.reloads("-p@0 +p@9")
	})
}

func TestClosingInTheMiddleOfALoad(t *testing.T) {
	for fault, want := range map[string]string{"slow-load": "", "hang-setup": "+p@1 -p@1"} {
		run(t, trusted, func(w *world) {
			w.script("a", "p 1 "+fault)
			w.script("b", "later 1")
			waited := make(chan error)
			go func() { _, err := w.At(w.Context(), w.scope()); waited <- err }()
			synctest.Wait()
			w.Close()
			equal(w, errors.Is(<-waited, errClosed), true)
			select {
			case w.release <- struct{}{}:
			default:
			}
			w.script("a", "p 2")
			w.reloads(want)
		})
	}
}

func TestASetupThatTimesOutIsToldOfAndTriedAgain(t *testing.T) {
	run(t, trusted, func(w *world) {
		defer w.Listen(func(_ identity.Scope, news any) {
			if warning, ok := news.(Warning); ok {
				w.note("!" + warning.Plugin)
			}
		})()
		w.script("a", "p 1 hang-setup")
		w.script("b", "later 1")
		w.at()
		w.pass(0, "+p@1 !p +later@1")
		equal(w, w.failure("p").Message, "its setup took longer than 30s")
		w.release <- struct{}{}
		w.pass(0, "-p@1")
		w.wantWorking("later@1")
		w.pass(firstRestart, "+p@1")
		w.release <- struct{}{}
		w.pass(0, "")
		w.wantWorking("p@1", "later@1")
	})
}

func TestAHookTimesOut(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1")
		w.loads("+p@1")
		w.host("p").Register(plugin.On(func(ctx context.Context, _ *plugin.ToolBefore) error { <-ctx.Done(); return ctx.Err() }))
		equal(w, w.at().Run(w.Context(), "", &plugin.ToolBefore{}).Error(), "the tool.execute.before hook of the plugin p took longer than 30s")
	})
}

func TestNoHookIsMissedDuringAReload(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1")
		w.loads("+p@1")
		l := w.at()
		w.script("a", "p 2 hang-setup")
		w.reloads("-p@1 +p@2")
		time.AfterFunc(time.Second, func() { w.release <- struct{}{} })
		var e plugin.SessionFork
		equal(w, l.Has(&e), true)
		w.must(l.Run(w.Context(), "", &e))
		equal(w, e.SessionID, "p@2 ")
	})
}

func TestAReloadThatBeginsBetweenTwoHooks(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "first 1")
		w.script("b", "guard 1")
		w.loads("+first@1 +guard@1")
		var version int
		reload := func(context.Context, plugin.Event) error {
			version++
			w.script("b", fmt.Sprint("guard 1.", version))
			time.Sleep(time.Second)
			return nil
		}
		var fork plugin.SessionFork
		w.host("first").Register(plugin.Hook{Name: fork.HookName(), Run: reload})
		w.must(w.at().Run(w.Context(), "", &fork))
		equal(w, fork.SessionID, "first@1 guard@1.1 ")

		var call plugin.ToolBefore
		w.host("first").Register(plugin.Hook{Name: call.HookName(), Run: reload})
		guard := w.host("guard")
		guard.Defer(guard.Register(plugin.On(func(context.Context, *plugin.ToolBefore) error { return nil })))
		equal(w, fmt.Sprint(w.at().Run(w.Context(), "", &call)), "the plugin guard was unloaded before its tool.execute.before hook ran")
	})
}

func TestAPluginThatReloadsWithoutEndFails(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "restless 1")
		w.script("b", "other 1")
		w.loads("+restless@1 +other@1")
		h, rounds := w.host("restless"), 0
		for range maxRounds + 1 { // One after another is no fault.
			h.Reload(w.Context())
		}
		w.wantWorking("restless@1", "other@1")
		unawaited, cancel := context.WithCancel(w.Context())
		cancel()
		h.Register(plugin.On(func(context.Context, *plugin.Tools) error {
			rounds++
			if rounds < 2*maxRounds {
				h.Reload(unawaited)
			}
			return nil
		}))
		w.wantWorking("other@1")
		equal(w, rounds, maxRounds)
	})
}

func TestAnUnfitTransformOrTooManyHooksDisableAPlugin(t *testing.T) {
	execute := func(context.Context, plugin.ToolCall) (plugin.ToolResult, error) { return plugin.ToolResult{}, nil }
	tool := func(name string, t plugin.Tool) plugin.Hook {
		return plugin.On(func(_ context.Context, e *plugin.Tools) error { e.ByName[name] = t; return nil })
	}
	for _, c := range []struct {
		hook  plugin.Hook
		times int
	}{
		{tool("two words", plugin.Tool{Execute: execute}), 1},
		{tool("idle", plugin.Tool{}), 1},
		{tool("subagent", plugin.Tool{Execute: execute}), 1},
		{tool("t", plugin.Tool{Execute: execute, Input: []byte("[]")}), 1},
		{plugin.On(func(_ context.Context, e *plugin.Agents) error { delete(e.ByID, "title"); return nil }), 1},
		{plugin.On(func(context.Context, *plugin.Settings) error { panic("no") }), 1},
		{plugin.On(func(_ context.Context, e *plugin.Tools) error {
			for i := range maxEntries + 1 {
				e.ByName["t"+strings.Repeat("a", i/32)+strings.Repeat("b", i%32)] = plugin.Tool{Execute: execute}
			}
			return nil
		}), 1},
		{plugin.On(func(context.Context, *plugin.ToolAfter) error { return nil }), maxHooks + 1},
	} {
		run(t, trusted, func(w *world) {
			w.script("a", "p 1")
			w.loads("+p@1")
			for range c.times {
				w.host("p").Register(c.hook)
			}
			equal(w, strings.Contains(w.failure("p").Message, c.hook.Name), true)
		})
	}
}

func TestAnUnusedDirectoryIsUnloaded(t *testing.T) {
	run(t, "", func(w *world) {
		first := w.at()
		time.Sleep(2 * idleTimeout)
		equal(w, first.ctx.Err() != nil, true)
		first = w.at()
		for range maxLocations {
			time.Sleep(time.Millisecond)
			equal(w, first.ctx.Err(), nil)
			w.dir = w.TempDir()
			w.at()
		}
		equal(w, first.ctx.Err() != nil, true)
	}, plugin.Plugin{ID: "own", Setup: func(context.Context, plugin.Host) error { return nil }})
}
