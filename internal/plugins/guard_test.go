package plugins

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/plugin"
)

var errKilled = fmt.Errorf("%w: it was killed", plugin.ErrCrashed)

// wantUnguarded checks whether a tool call would have to ask a person.
func (w *world) wantUnguarded(want bool) {
	w.Helper()
	l, e := w.at(), &plugin.ToolBefore{}
	reason, err := l.Check(w.Context(), e)
	w.must(err)
	equal(w, reason != "", want)
	equal(w, l.Has(e) || !want, true)
}

func TestACrashedPluginRestartsAloneAndEverMoreSlowly(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1 guard")
		w.script("b", "later 1")
		w.loads("+p@1 +later@1")
		crash := func(pause time.Duration) {
			w.Helper()
			w.host("p").Fail(errKilled)
			w.pass(pause-time.Millisecond, "-p@1")
			w.wantWorking("later@1")
			w.wantUnguarded(true)
			equal(w, w.Health().Failed, []session.FailedPlugin{{Plugin: "p", Directory: w.dir, Error: errKilled.Error(), Guard: true, Restarting: true}})
			w.pass(time.Millisecond, "+p@1")
			w.wantWorking("p@1", "later@1")
			w.wantUnguarded(false)
		}
		for i := range 10 {
			crash(min(firstRestart<<i, slowestRestart))
		}
		time.Sleep(2 * slowestRestart)
		crash(firstRestart)
		equal(w, w.Health(), Health{Processes: 2, Restarts: 11})
	})
}

func TestARestartThatHangsHoldsNothingUpAndIsTriedAgain(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1 guard hang-setup")
		go func() { w.release <- struct{}{} }()
		w.loads("+p@1")
		w.host("p").Fail(errKilled)
		w.pass(time.Second, "-p@1 +p@1")
		began := time.Now()
		w.wantUnguarded(true)
		equal(w, time.Since(began), 0)
		w.pass(hookTimeout, "+p@1")
		w.release <- struct{}{}
		w.release <- struct{}{}
		time.Sleep(time.Second)
		w.wantUnguarded(false)
	})
}

func TestAPluginThatCrashesAsItLoadsIsLoadedAgain(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.crashes.Store(3)
		w.script("a", "p 1")
		w.loads("")
		equal(w, w.Health().Failed[0].Restarting, true)
		w.pass(time.Second, "+p@1")
		w.wantWorking("p@1")
	})
}

func TestABrokenGuardIsRememberedUntilOtherCodeHasLoaded(t *testing.T) {
	run(t, trusted, func(w *world) {
		guard := filepath.Join(w.configDir, "plugins/guard.js")
		w.write(guard, "p 1 guard")
		w.script("harmless", "other 1 fail-setup")
		w.wantUnguarded(false)
		edit := func(text string, unguarded bool) {
			w.Helper()
			w.write(guard, text)
			time.Sleep(time.Second)
			w.wantUnguarded(unguarded)
			w.restart()
			w.dir = w.TempDir()
			w.wantUnguarded(unguarded)
		}
		edit("p 2 import missing", true)
		edit("p 3 fail-setup", true)
		edit("p 4", false)
		edit("p 5 import missing", false)
	})
}

func TestAFailedPluginIsAGuardWhileTheJournalCannotSay(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.journal.down.Store(true)
		w.script("a", "p 1 fail-setup")
		w.wantUnguarded(true)
		w.journal.down.Store(false)
		time.Sleep(2 * syncRetry)
		w.wantUnguarded(false)
	})
}

func TestWhatElseMakesAGuard(t *testing.T) {
	for _, c := range []struct {
		hook  plugin.Hook
		event plugin.Event
	}{
		{plugin.On(func(context.Context, *plugin.PermissionEvaluate) error { return nil }), &plugin.PermissionEvaluate{}},
		{plugin.On(func(context.Context, *plugin.ShellCreate) error { return nil }), &plugin.ShellCreate{}},
		{plugin.On(func(_ context.Context, e *plugin.Agents) error {
			build := e.ByID["build"]
			build.Permissions = append(build.Permissions, session.Rule{Action: "shell", Resource: "*", Effect: session.Deny})
			e.ByID["build"] = build
			return nil
		}), &plugin.PermissionEvaluate{}},
	} {
		run(t, trusted, func(w *world) {
			w.script("a", "p 1")
			w.loads("+p@1")
			w.host("p").Register(c.hook)
			w.pass(time.Second, "")
			w.Close()
			w.script("a", "p 2 import missing")
			w.restart()
			equal(w, strings.Contains(w.at().Unguarded(c.event), "it does not compile"), true)
			w.wantUnguarded(false)
		})
	}
}

func TestAGuardThatCrashesInItsHookHasNotSeenTheCall(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1")
		w.loads("+p@1")
		w.host("p").Register(plugin.On(func(context.Context, *plugin.ToolBefore) error { return errKilled }))
		w.wantUnguarded(true)
	})
}

func TestAGuardIsAskedThoughItsDirectoryWasUnloaded(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("a", "p 1 guard")
		w.loads("+p@1")
		l, e := w.at(), &plugin.ToolBefore{}
		equal(w, w.Release(w.dir), true)
		w.pass(0, "-p@1")
		equal(w, l.Has(e), true)
		_, err := l.Check(w.Context(), e)
		w.must(err)
		equal(w, e.Tool, "seen by p@1")
	})
}

func TestTheProcessesHaveATotal(t *testing.T) {
	run(t, "", func(w *world) {
		w.options.MaxProcesses = 5
		w.write(filepath.Join(w.configDir, "plugins/a.js"), "a 1")
		w.write(filepath.Join(w.configDir, "plugins/b.js"), "b 1")
		var loaded []*Location
		for range 6 {
			w.dir = w.TempDir()
			loaded = append(loaded, w.at())
			w.wantWorking("a@1", "b@1")
			equal(w, w.Health().Processes, 2*min(len(loaded), 2))
			time.Sleep(time.Millisecond)
		}
		for _, l := range loaded[4:] {
			go func() { _ = l.call(func() error { <-w.release; return nil }) }()
		}
		_, err := w.At(w.Context(), identity.Scope{Directory: w.TempDir()})
		equal(w, errors.Is(err, session.ErrLimit), true)
		equal(w, w.Release(w.dir), false)
	})
}

func TestRecordsOfDeletedGuardsMakeRoom(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.journal.limit = 1
		w.script("a", "old 1 guard")
		w.loads("+old@1")
		w.remove("a")
		w.script("b", "new 1 guard")
		time.Sleep(5 * time.Second)
		w.Close()
		w.script("b", "new 2 import missing")
		w.restart()
		w.wantUnguarded(true)
	})
}

func TestAPluginsFailureShowsNoSecret(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.options.Processes.Secrets().AddPassword("key-0123456789")
		w.script("a", "p 1")
		w.loads("+p@1")
		w.host("p").Fail(errors.New("bad key-0123456789"))
		equal(w, w.failure("p").Message, "bad [redacted]")
	})
}

func TestAUserHasAShareOfTheProcesses(t *testing.T) {
	run(t, "", func(w *world) {
		w.options.MaxProcesses = 4
		w.write(filepath.Join(w.configDir, "plugins/a.js"), "a 1")
		work := func(user string) error {
			l, err := w.At(w.Context(), identity.Scope{User: user, Directory: w.TempDir()})
			if err == nil {
				go func() { _ = l.call(func() error { <-w.release; return nil }) }()
			}
			return err
		}
		w.must(errors.Join(work("ada"), work("ada")))
		equal(w, errors.Is(work("ada"), session.ErrLimit), true)
		w.must(errors.Join(work("bob"), work("bob")))
	})
}
