package lore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/plugin"
)

// long is a time that only a failing test uses up.
const long = 2 * time.Minute

// TestMain also lets the test binary be a gateway's command.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "gateway" {
		m.Run()
		return
	}
	port := os.Getenv("LORE_LISTEN_PORT")
	fmt.Fprintln(os.Stderr, "asked for port", port)
	if database := os.Getenv("LORE_DB_PATH"); database != "" {
		_ = os.WriteFile(database, []byte(os.Getenv("XDG_DATA_HOME")+" "+os.Getenv("LORE_HOSTED_MODE")), 0o600)
	}
	if port == os.Args[2] {
		os.Exit(3)
	}
	panic(http.ListenAndServe(os.Getenv("LORE_LISTEN_HOST")+":"+port, &standIn{}))
}

// standIn is a gateway that answers each request with a description of it.
type standIn struct {
	url    string
	port   int
	health int
	probes atomic.Int32
}

type seen struct {
	Host, URI, Body string
	Header          http.Header
}

func (g *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if strings.HasSuffix(r.URL.Path, "/health") {
		g.probes.Add(1)
		w.WriteHeader(cmp.Or(g.health, http.StatusOK))
		fmt.Fprint(w, `{"status":"ok","version":"0"}`)
		return
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.NewEncoder(w).Encode(seen{r.Host, r.RequestURI, string(body), r.Header})
}

func serve(t *testing.T, health int) *standIn {
	g := &standIn{health: health}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	g.url = server.URL
	g.port, _ = strconv.Atoi(g.url[strings.LastIndex(g.url, ":")+1:])
	return g
}

type env = map[string]string

// forTest returns a plugin that knows only these ports, never the usual ones.
func forTest(t *testing.T, vars env, ports ...int) *lore {
	defaults := env{"LORE_OPENCODE_FORCE_ACTIVE": "1", "HOME": t.TempDir()}
	getenv := func(name string) string { return cmp.Or(vars[name], defaults[name]) }
	return newLore(getenv, timeouts{probe: long, start: long, git: long}, ports)
}

// host is a stand-in for one setup.
type host struct {
	plugin.Host
	t         *testing.T
	at        plugin.Location
	options   string
	processes *keeper.Client
	session   func(ctx context.Context) (parent string, err error)

	mu       sync.Mutex
	hooks    []plugin.Hook
	warnings []string
	failure  error
	started  []program
}

func newHost(t *testing.T) *host {
	h := &host{t: t, at: plugin.Location{Directory: t.TempDir(), Project: "p"}, processes: keeper.New(keeper.Options{})}
	h.session = func(context.Context) (string, error) { return "", nil }
	t.Cleanup(func() { must(t, h.processes.Close()) })
	return h
}

func (h *host) setUp(l *lore) *host {
	h.t.Helper()
	must(h.t, l.plugin().Setup(h.t.Context(), h))
	return h
}

func (h *host) Location() plugin.Location { return h.at }
func (h *host) Options() json.RawMessage  { return json.RawMessage(cmp.Or(h.options, "{}")) }
func (h *host) Log() *slog.Logger         { return slog.New(slog.DiscardHandler) }
func (h *host) Warn(message string)       { h.warnings = append(h.warnings, message) }
func (h *host) Fail(err error)            { h.failure = err }

func (h *host) Register(hook plugin.Hook) func() {
	h.hooks = append(h.hooks, hook)
	return func() {}
}

func (h *host) Session(ctx context.Context, _ string) (info session.Info, err error) {
	info.Parent, err = h.session(ctx)
	return info, err
}

type program struct {
	exec.Process
	tree exec.Tree
}

func (p program) Stop() { p.tree.Stop() }

func (h *host) Start(p plugin.Program) (plugin.Process, error) {
	tree := h.processes.Tree(uuid.NewString())
	environment := append([]string{"PATH=" + os.Getenv("PATH"), "GIT_DIR=/elsewhere"}, p.Env...)
	root, err := tree.Start(exec.Command{Argv: p.Argv, Dir: p.Dir, Env: environment, Output: p.Output})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.started = append(h.started, program{root, tree})
	return program{root, tree}, err
}

func (h *host) run(e plugin.Event) error {
	for _, hook := range h.hooks {
		if hook.Name == e.HookName() {
			if err := hook.Run(h.t.Context(), e); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *host) request(target, body string, header ...string) *plugin.HTTPRequest {
	r, err := http.NewRequestWithContext(h.t.Context(), http.MethodPost, target, strings.NewReader(body))
	must(h.t, err)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return &plugin.HTTPRequest{HTTP: r, Request: plugin.Request{SessionID: "ses_1", Agent: "build", Model: plugin.Model{ProviderID: "my-ai"}}}
}

// send runs the hooks on a request, and returns what the gateway at that URL got.
func (h *host) send(gateway string, e *plugin.HTTPRequest) (got seen) {
	h.t.Helper()
	must(h.t, h.run(e))
	if to, _ := url.Parse(gateway); e.HTTP.URL.Host != to.Host {
		h.t.Fatalf("the request goes to %s, not to %s", e.HTTP.URL, gateway)
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(e.HTTP)
	must(h.t, err)
	defer response.Body.Close()
	must(h.t, json.NewDecoder(response.Body).Decode(&got))
	return got
}

const provider = "https://provider.invalid/v1/messages"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func holds(t *testing.T, text any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(text), part) {
			t.Errorf("no %q in %q", part, text)
		}
	}
}
