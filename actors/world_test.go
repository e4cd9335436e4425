package actors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/internal/wiring"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// testTimeout is how long a test may wait in all. Only one that fails uses it up.
const testTimeout = time.Minute

// The tests set the clock and their sizes by these figures of the coordinator's.
const (
	appendRetryDelay        = 250 * time.Millisecond
	seedBatch               = 256
	eventsPerCacheOnLeaving = 32
)

func TestMain(m *testing.M) {
	_ = os.Setenv("TROUPE_DISABLE_MODELS_FETCH", "1") // An unknown provider would be looked up.
	// A journal whose disk has failed is never closed, since the process would exit.
	var abandoned []goleak.Option
	for _, name := range []string{
		".(*cleanupManager).mainLoop",
		".(*ConcurrencyLimitScheduler).periodicGranter",
		"/internal/genericcache.(*shard[...]).releaseLoop",
		"/record.(*LogWriter).flushLoop",
	} {
		abandoned = append(abandoned, goleak.IgnoreAnyFunction("github.com/cockroachdb/pebble/v2"+name))
	}
	goleak.VerifyTestMain(m, abandoned...)
}

// world is a real host with a scripted model, a clock that moves only when told
// to, and a disk in memory. When the test ends, every journal in it is audited.
type world struct {
	*Host
	t   *testing.T
	ctx context.Context

	dir     string // the workspace
	options Options
	deps    wiring.Dependencies
	config  string // keys besides the model's
	disk    *vfs.MemFS
	time    *fakeClock
	faults  *faultyJournal
	logs    *observer.ObservedLogs

	requests recorder[*scripted.Request]
	effects  recorder[string]
	modelURL string
}

type option func(*world)

// configured adds config keys, as JSON without the outer braces.
func configured(keys string) option { return func(w *world) { w.config += "," + keys } }

func withTools(tools ...Tool) option {
	return func(w *world) { w.options.Tools = append(w.options.Tools, tools...) }
}

// script gives each prompt its replies, step by step. Every other reply is "done".
type script map[string][]scripted.Reply

func (s script) reply(r *scripted.Request) scripted.Reply {
	if replies := s[r.Prompt()]; r.Step() < len(replies) {
		return replies[r.Step()]
	}
	return scripted.Say("done")
}

// start opens a world whose model follows s.
func start(t *testing.T, s script, options ...option) *world {
	t.Helper()
	return startWith(t, s.reply, options...)
}

func startWith(t *testing.T, model scripted.Script, options ...option) *world {
	t.Helper()
	w := newWorld(t, model, options...)
	w.open()
	return w
}

// newWorld returns a world whose host has yet to be opened.
func newWorld(t *testing.T, model scripted.Script, options ...option) *world {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
	t.Cleanup(cancel)
	core, logs := observer.New(zap.WarnLevel)
	w := &world{t: t, ctx: ctx, dir: t.TempDir(), disk: vfs.NewCrashableMem(), time: newFakeClock(), logs: logs}
	server, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		w.requests.add(r)
		return model(r)
	})
	must(t, err)
	t.Cleanup(server.Close)
	w.modelURL = server.URL
	w.options = Options{DataDir: filepath.Join(t.TempDir(), "data"), Logger: zap.New(core), Tools: []Tool{w.effectTool()}}
	w.deps = wiring.Dependencies{FS: w.disk, Clock: w.time, Journal: func(j store.Journal) store.Journal {
		w.faults = &faultyJournal{Journal: j}
		return w.faults
	}}
	for _, o := range options {
		o(w)
	}
	t.Cleanup(w.finish)
	return w
}

func (w *world) open() {
	w.t.Helper()
	o := w.options
	if o.Config == "" {
		o.Config = fmt.Sprintf(`{"model":"mock/m","providers":{"mock":{"settings":{"baseURL":%q}}},"agents":{"title":{"disabled":true}}%s}`, w.modelURL, w.config)
	}
	var err error
	w.Host, err = open(o, w.deps)
	must(w.t, err)
}

// restart drains the host and opens another.
func (w *world) restart(options ...option) {
	w.t.Helper()
	must(w.t, w.Close(w.ctx))
	for _, o := range options {
		o(w)
	}
	w.open()
}

// crash cuts the power, and opens another host on what was synced.
func (w *world) crash(options ...option) {
	w.t.Helper()
	w.faults.onAppend(refuseAll)
	w.kill()
	w.disk = w.disk.CrashClone(vfs.CrashCloneCfg{})
	w.deps.FS = w.disk
	for _, o := range options {
		o(w)
	}
	w.open()
}

// kill closes the host with no time to drain.
func (w *world) kill() {
	expired, cancel := context.WithCancel(w.ctx)
	cancel()
	_ = w.Close(expired) // A disk that has failed says so again.
}

func (w *world) finish() {
	if w.Host == nil {
		return
	}
	if !w.parts.Closed() {
		w.auditAll()
	}
	w.kill()
	if w.t.Failed() {
		for _, entry := range w.logs.All() {
			w.t.Log(entry.Message, entry.ContextMap())
		}
	}
}

// eventually waits until a condition holds.
func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for !holds() {
		select {
		case <-tick.C:
		case <-w.ctx.Done():
			w.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// elapse moves the clock on, by step at a time, until a condition holds.
func (w *world) elapse(step time.Duration, what string, holds func() bool) {
	w.t.Helper()
	w.eventually(what, func() bool {
		w.time.advance(step)
		return holds()
	})
}

// residents counts the coordinators and their runners.
func (w *world) residents() int { return w.parts.Supervisor.Resident() + w.parts.Supervisor.Runners() }

func (w *world) now() session.Millis { return session.Millis(w.time.Now().UnixMilli()) }

// passivateAll lets time pass until no session is in memory.
func (w *world) passivateAll() {
	w.t.Helper()
	w.eventually("passivation", func() bool {
		w.time.advance(w.parts.Config.Lifecycle.PassivateAfter)
		return w.residents() == 0
	})
}

// lastRequest returns what the model was last asked.
func (w *world) lastRequest() *scripted.Request {
	requests := w.requests.all()
	return requests[len(requests)-1]
}

// recorder is a list that goroutines share.
type recorder[T any] struct {
	mu    sync.Mutex
	items []T
}

func (r *recorder[T]) add(items ...T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, items...)
}

func (r *recorder[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

// inBackground starts f. The result waits for f's error.
func inBackground(f func() error) (result func() error) {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return sync.OnceValue(func() error { return <-done })
}

// errOf drops the value of a call's results.
func errOf[T any](_ T, err error) error { return err }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(scripted.Message{})); diff != "" {
		t.Fatalf("-want +got:\n%.4000s", diff)
	}
}

func contains(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Fatalf("%.2000q lacks %q", text, want)
	}
}
