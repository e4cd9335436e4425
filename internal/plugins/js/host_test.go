//go:build realclients

package js

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/plugin"
)

// long is a time that only a failing test uses up.
const long = 2 * time.Minute

// standIn is a host for one setup of one script.
type standIn struct {
	plugin.Host
	t       *testing.T
	dir     string
	options Options
	keeper  *keeper.Client
	events  *io.PipeWriter
	failed  chan error
	emitted chan string
	unload  func()

	mu       sync.Mutex
	hooks    []*plugin.Hook
	rpc      plugin.RPC
	warnings []string
	cleanups []func()
}

func newStandIn(t *testing.T, content files) *standIn {
	t.Parallel()
	h := &standIn{t: t, dir: folder(t, content), failed: make(chan error, 1), emitted: make(chan string, 16)}
	h.keeper = keeper.New(keeper.Options{})
	h.options = Options{
		Processes: h.keeper, Dir: h.dir,
		Env:    []string{"PATH=" + os.Getenv("PATH"), "HOME=" + h.dir, runtimeVariable + "=" + cmp.Or(os.Getenv(runtimeVariable), "node")},
		Limits: Limits{Load: long, Spare: long, Grace: long, Stall: long, Cleanup: long, OutputBytes: 1 << 20},
	}
	t.Cleanup(func() { must(t, h.keeper.Close()) })
	return h
}

// script is a plugin whose setup has this body, and the context as c. Its say
// reaches [standIn.hears].
func script(body string) files {
	return files{"p.ts": `import fs from "node:fs"
export default { id: "p", async setup(c) {
	const own = await c.rpc.register({ id: "say", methods: {}, events: { said: { schema: {} } } }, {})
	const say = (value) => own.events.emit("said", value)
	const never = new Promise(() => {})
	` + body + `
}}`}
}

func running(t *testing.T, body string) *standIn {
	h := newStandIn(t, script(body))
	must(t, h.start())
	return h
}

func (h *standIn) load() (plugin.Plugin, error) {
	return Compile(filepath.Join(h.dir, "p.ts"), h.dir).Load(h.t.Context(), h.options)
}

func (h *standIn) start() error {
	p, err := h.load()
	if err != nil {
		return err
	}
	return h.setUp(p)
}

func (h *standIn) setUp(p plugin.Plugin) error {
	ctx, cancel := context.WithCancel(context.Background())
	h.unload = func() {
		cancel()
		if h.events != nil {
			h.events.Close()
		}
		for _, cleanup := range h.cleanups {
			cleanup()
		}
		h.cleanups = nil
	}
	h.t.Cleanup(h.unload)
	return p.Setup(ctx, h)
}

func (h *standIn) Location() plugin.Location { return plugin.Location{Directory: h.dir} }
func (h *standIn) Options() json.RawMessage  { return json.RawMessage(`{}`) }
func (h *standIn) Storage() plugin.Storage   { return telling{to: h.emitted} }
func (h *standIn) Log() *slog.Logger         { return slog.New(slog.DiscardHandler) }
func (h *standIn) Defer(cleanup func())      { h.cleanups = append(h.cleanups, cleanup) }
func (h *standIn) Fail(err error)            { h.failed <- err }
func (h *standIn) API() http.RoundTripper    { return h }

func (h *standIn) Session(_ context.Context, id string) (session.Info, error) {
	var info session.Info
	info.Directory = map[string]string{"ses_here": h.dir, "ses_there": "/there"}[id]
	return info, nil
}

// RoundTrip serves events, and leaves any other request unanswered.
func (h *standIn) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Path != "/api/event" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	events, w := io.Pipe()
	h.events = w
	return &http.Response{StatusCode: http.StatusOK, Body: struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader("data: {}\n\n"), events), events}}, nil
}

// telling is a storage that passes on the keys that are set.
type telling struct {
	plugin.Storage
	to chan<- string
}

func (s telling) Set(key string, _ json.RawMessage) error {
	s.to <- quote(key)
	return nil
}

func (h *standIn) Emit(_, _ string, data json.RawMessage) error {
	h.emitted <- string(data)
	return nil
}

func (h *standIn) Warn(message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.warnings = append(h.warnings, message)
}

func (h *standIn) warned() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.warnings)
}

func (h *standIn) Serve(rpc plugin.RPC) (func(), error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rpc = rpc
	return func() {}, nil
}

func (h *standIn) Register(hook plugin.Hook) func() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hooks = append(h.hooks, &hook)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.hooks = slices.DeleteFunc(h.hooks, func(other *plugin.Hook) bool { return other == &hook })
	}
}

func (h *standIn) run(ctx context.Context, e plugin.Event) error {
	h.mu.Lock()
	hooks := slices.Clone(h.hooks)
	h.mu.Unlock()
	for _, hook := range hooks {
		if hook.Name == e.HookName() {
			if err := hook.Run(ctx, e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *standIn) tools(given map[string]plugin.Tool) map[string]plugin.Tool {
	h.t.Helper()
	e := &plugin.Tools{ByName: orEmpty(given)}
	must(h.t, h.run(h.t.Context(), e))
	return e.ByName
}

func (h *standIn) hears(want string) {
	h.t.Helper()
	if got := receive(h.t, h.emitted); got != want {
		h.t.Errorf("the script said %s, want %s", got, want)
	}
}

// cancelled runs f, and cancels it once the script says "running".
func (h *standIn) cancelled(f func(context.Context) error) error {
	h.t.Helper()
	ctx, cancel := context.WithCancel(h.t.Context())
	done := make(chan error, 1)
	go func() { done <- f(ctx) }()
	h.hears(`"running"`)
	cancel()
	return receive(h.t, done)
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(long):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func isJSON(t *testing.T, got any, want string) {
	t.Helper()
	if text, err := json.Marshal(got); err != nil || string(text) != want {
		t.Errorf("\n got %s, %v\nwant %s", text, err, want)
	}
}

func raw(format string, args ...any) json.RawMessage { return fmt.Appendf(nil, format, args...) }
