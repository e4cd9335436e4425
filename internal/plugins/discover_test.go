package plugins

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/plugin"
)

func TestFilesComeFirstAndThenTheConfigApplies(t *testing.T) {
	run(t, trusted+`,"plugins":["./extra.js",{"package":"own","options":{"n":1}}]`, func(w *world) {
		w.write(filepath.Join(w.configDir, "plugins/z.ts"), "host 1")
		w.write(filepath.Join(w.configDir, "extra.js"), "extra 1")
		w.write(".opencode/plugin/b.js", "acme.b 1")
		w.write(".opencode/plugin/a.ts", "acme.a 1")
		w.write(".opencode/plugin/types.d.ts", "types 1")
		w.write(".opencode/plugin/notes.md", "notes 1")
		w.write("my plugin.js", "url 1")
		url := "file://" + w.dir + "/my%20plugin.js"
		w.write("troupe.json", `{"plugins":["-acme.*","acme.b",{"package":"`+url+`","options":{"a":true}}]}`)
		w.loads(`+host@1 +acme.b@1 +extra@1 +url@1{"a":true}`)
		equal(w, w.at().list()[0].Source, Source{"sdk", "own"})
		equal(w, string(w.at().slots[0].gen.Options()), `{"n":1}`)

		w.write("troupe.json", `{"plugins":["-acme.*","acme.b",{"package":"`+url+`","options":{"a":false}}]}`)
		w.reloads(`-url@1 +url@1{"a":false}`)
		w.write("troupe.json", `{"plugins":["-*","host"]}`)
		time.Sleep(time.Second)
		w.wantWorking("host@1")
	}, plugin.Plugin{ID: "own", Setup: func(context.Context, plugin.Host) error { return nil }})
}

func TestAnUntrustedWorkspaceHasNoSayInThePlugins(t *testing.T) {
	run(t, "", func(w *world) {
		w.script("a", "theirs 1")
		w.write("other.js", "other 1")
		w.write("troupe.json", `{"plugins":["./other.js","-*"]}`)
		equal(w, w.at() == nil, true)
		w.write(filepath.Join(w.configDir, "plugins/guard.js"), "guard 1")
		time.Sleep(time.Minute)
		w.loads("+guard@1")
	})
}

func TestAnIDBelongsToTheFirstPluginThatHasIt(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.script("b", "p 1")
		w.loads("+p@1")
		w.script("a", "p 2")
		w.reloads("-p@1 +p@2")
		equal(w, w.failure("p").Message, `another plugin has the id "p"`)
		w.remove("a")
		w.reloads("-p@2 +p@1")
	})
}

func TestPluginsBeyondTheLimitFail(t *testing.T) {
	run(t, trusted, func(w *world) {
		for i := range maxPlugins + 1 {
			name := strings.Repeat("a", i+1)
			w.script(name, name+" 1")
		}
		list := w.at().list()
		equal(w, list[maxPlugins-1].Failure, nil)
		equal(w, list[maxPlugins].Failure.Message, "a directory may have at most 128 plugins")
	})
}

func TestAMalformedEntryIsAnErrorInTheConfig(t *testing.T) {
	for _, list := range []string{`"a"`, `[1]`, `[""]`, `["-"]`, `[{}]`, `[{"package":"a","options":[]}]`, `["file://elsewhere/a.js"]`} {
		if _, err := config.Load(config.Source{Inline: `{"plugins":` + list + `}`}); err == nil || !strings.Contains(err.Error(), "plugins") {
			t.Errorf("%s: got the error %v", list, err)
		}
	}
}

func TestAPluginsProgramsEndWithItUnlessTheyAreShared(t *testing.T) {
	w := &world{T: t, dir: t.TempDir()}
	cfg, err := config.Load(config.Source{Getenv: func(string) string { return "" }})
	w.must(err)
	processes := keeper.New(keeper.Options{})
	defer processes.Close()
	stdin, feed, err := os.Pipe()
	w.must(err)
	defer stdin.Close()
	var own, shared plugin.Process
	w.Manager = NewManager(Options{Host: &journal{}, Profiles: profile.NewLoader(cfg, nil), Processes: processes, Logger: zap.NewNop(), Plugins: []plugin.Plugin{{
		ID: "p", Setup: func(_ context.Context, h plugin.Host) (err error) {
			if own, err = h.Start(plugin.Program{Argv: []string{"sleep", "600"}}); err == nil {
				shared, err = h.Start(plugin.Program{Argv: []string{"sh", "-c", "read x; exit $CODE"}, Env: []string{"CODE=7"}, Stdin: stdin, Shared: true})
			}
			return err
		},
	}}})
	equal(w, w.failure("p"), Failure{})
	w.Close()
	w.must(feed.Close())
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	ended, _ := own.Wait(ctx)
	exited, _ := shared.Wait(ctx)
	equal(w, []bool{ended > 128, exited == 7}, []bool{true, true})
}

func TestCompactionWaitsOnlyUntilThePluginsHaveLoaded(t *testing.T) {
	run(t, `"plugins":["-*"]`, func(w *world) {
		for _, waits := range []bool{true, false} {
			catalog, err := w.Catalog(w.scope())
			w.must(err)
			equal(w, catalog.Settings.NoAutoCompaction, waits)
			w.at()
		}
	})
}

func TestAFolderOfPluginsThatCannotBeReadIsAnError(t *testing.T) {
	run(t, trusted, func(w *world) {
		w.write(".troupe/troupe.json", "{}")
		w.must(os.Symlink("moved", filepath.Join(w.dir, ".troupe/plugins")))
		catalog, err := w.Catalog(w.scope())
		w.must(err)
		equal(w, strings.Contains(fmt.Sprint(catalog.Profile.Err()), ".troupe/plugins"), true)
	})
}
