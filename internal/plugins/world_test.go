package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/plugin"
)

// world is a manager on a fake clock, whose scripts are real files in a made-up
// language: an id, a version, and then words that say how the plugin misbehaves.
type world struct {
	*testing.T
	*Manager
	dir, configDir string
	// release ends the waits of plugins that hang.
	release chan struct{}
	journal journal
	// crashes is how many of the next loads crash.
	crashes atomic.Int32

	mu     sync.Mutex
	events []string
	hosts  map[string]plugin.Host
}

// run runs a test in a world whose host has these config keys.
func run(t *testing.T, keys string, test func(w *world), own ...plugin.Plugin) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, dir: t.TempDir(), configDir: t.TempDir(), release: make(chan struct{}), hosts: map[string]plugin.Host{}}
		file := filepath.Join(w.configDir, "troupe.json")
		w.write(file, "{"+strings.ReplaceAll(keys, "DIR", w.dir)+"}")
		cfg, err := config.Load(config.Source{File: file, Getenv: func(string) string { return "" }})
		w.must(err)
		processes := keeper.New(keeper.Options{})
		defer func() { w.must(processes.Close()) }()
		w.Manager = newManager(Options{Host: &w.journal, Processes: processes, Plugins: own, Profiles: profile.NewLoader(cfg, nil), Logger: zap.NewNop()}, w.compileFake)
		defer close(w.release)
		defer func() { w.Close() }()
		test(w)
	})
}

// restart keeps nothing but the journal.
func (w *world) restart() {
	w.Close()
	w.options.Profiles.Expire(w.scope())
	w.Manager = newManager(w.options, w.compileFake)
}

// journal is a host that has nothing but one storage.
type journal struct {
	Host
	down  atomic.Bool
	limit int // of entries, or 0

	mu     sync.Mutex
	values map[string]json.RawMessage
}

func (j *journal) Storage(_, _ string) plugin.Storage { return j }

func (j *journal) Get(key string) (json.RawMessage, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.down.Load() {
		return nil, session.ErrUnavailable
	}
	return j.values[key], nil
}

func (j *journal) Set(key string, value json.RawMessage) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.values == nil {
		j.values = map[string]json.RawMessage{}
	}
	if j.values[key] == nil && j.limit > 0 && len(j.values) >= j.limit {
		return session.ErrLimit
	}
	j.values[key] = value
	return nil
}

func (j *journal) Remove(key string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.values, key)
	return nil
}

func (j *journal) Scan(string, string, int) (entries []plugin.Entry, _ error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for key, value := range j.values {
		entries = append(entries, plugin.Entry{Key: key, Value: value})
	}
	return entries, nil
}

const trusted = `"trusted_workspaces":["DIR"]`

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func equal[T any](w *world, got, want T) {
	w.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.Fatalf("-want +got:\n%s", diff)
	}
}

// write gives the file the fake clock's time, which moves when the real one may not.
func (w *world) write(path, text string) {
	w.Helper()
	if !filepath.IsAbs(path) {
		path = filepath.Join(w.dir, path)
	}
	w.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
	w.touch(path, filepath.Dir(path))
}

func (w *world) touch(paths ...string) {
	time.Sleep(time.Microsecond)
	for _, path := range paths {
		w.must(os.Chtimes(path, time.Now(), time.Now()))
	}
}

// script writes one of the workspace's plugins.
func (w *world) script(name, text string) { w.write(".troupe/plugins/"+name+".js", text) }

func (w *world) remove(name string) {
	folder := filepath.Join(w.dir, ".troupe/plugins")
	w.must(os.Remove(filepath.Join(folder, name+".js")))
	w.touch(folder)
}

func (w *world) note(event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, event)
}

func (w *world) compileFake(_ *Location, target, _ string) script {
	text, err := os.ReadFile(target)
	words, files := strings.Fields(string(text)), []string{target}
	if i := slices.Index(words, "import"); i >= 0 {
		files = append(files, filepath.Join(w.dir, words[i+1]))
		_, err = os.Stat(files[1])
	}
	return script{revision: fmt.Sprint(words, err), files: files, load: func(ctx context.Context) (plugin.Plugin, error) {
		if slices.Contains(words, "slow-load") {
			<-ctx.Done()
		}
		if w.crashes.Add(-1) >= 0 {
			return plugin.Plugin{}, plugin.ErrCrashed
		}
		if err != nil {
			return plugin.Plugin{}, errors.New("it does not compile")
		}
		return plugin.Plugin{ID: words[0], Setup: func(_ context.Context, h plugin.Host) error { return w.setUpFake(h, words) }}, nil
	}}
}

func (w *world) setUpFake(h plugin.Host, words []string) error {
	id, name := words[0], words[0]+"@"+words[1]
	does := func(word string) bool { return slices.Contains(words, word) }
	w.note(strings.TrimSuffix("+"+name+string(h.Options()), "{}"))
	w.mu.Lock()
	w.hosts[id] = h
	w.mu.Unlock()
	if does("hang-setup") {
		<-w.release
	}
	h.Defer(func() {
		w.note("-" + name)
		if does("hang-cleanup") {
			<-w.release
		}
	})
	h.Register(plugin.On(func(_ context.Context, e *plugin.SessionFork) error { e.SessionID += name + " "; return nil }))
	h.Register(plugin.On(func(_ context.Context, e *plugin.Commands) error {
		e.ByName[name] = plugin.Command{Execute: func(context.Context, plugin.Input) error { return nil }}
		if does("fail-transform") {
			return errors.New("no")
		}
		return nil
	}))
	if does("guard") {
		h.Register(plugin.On(func(_ context.Context, e *plugin.ToolBefore) error { e.Tool = "seen by " + name; return nil }))
	}
	if does("fail-setup") {
		return errors.New("its setup says no")
	}
	_, err := h.Serve(plugin.RPC{ID: id})
	return err
}

func (w *world) host(id string) plugin.Host {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.hosts[id]
}

func (w *world) at() *Location {
	w.Helper()
	l, err := w.At(w.Context(), w.scope())
	w.must(err)
	return l
}

// pass lets time pass, and then checks the setups and clean-ups since the last check.
func (w *world) pass(d time.Duration, want string) {
	w.Helper()
	time.Sleep(d)
	synctest.Wait()
	w.mu.Lock()
	got := strings.Join(w.events, " ")
	w.events = nil
	w.mu.Unlock()
	equal(w, got, want)
}

// loads uses the directory for the first time.
func (w *world) loads(want string) {
	w.Helper()
	w.at()
	w.pass(time.Second, want)
}

// reloads waits for the files to be noticed, without using the directory.
func (w *world) reloads(want string) {
	w.Helper()
	w.pass(time.Second, want)
}

// wantWorking checks whose hooks run and whose commands exist.
func (w *world) wantWorking(names ...string) {
	w.Helper()
	var e plugin.SessionFork
	w.must(w.at().Run(w.Context(), "", &e))
	equal(w, strings.TrimSpace(e.SessionID), strings.Join(names, " "))
	catalog, err := w.Catalog(w.scope())
	w.must(err)
	var commands []string
	for _, c := range catalog.Profile.Commands {
		if c.Name != "init" {
			commands = append(commands, c.Name)
		}
	}
	equal(w, commands, slices.Sorted(slices.Values(names)))
}

// failure returns that of the last plugin with an id, or the zero one.
func (w *world) failure(id string) (f Failure) {
	for _, s := range w.at().list() {
		if s.ID == id && s.Failure != nil {
			f = *s.Failure
		}
	}
	return f
}

func (w *world) scope() identity.Scope { return identity.Scope{Directory: w.dir} }
