package mcp

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/identity"
)

func TestCatalog(t *testing.T) {
	eachTransport(t, func(f *fixture) {
		f.servers["off"] = Config{Command: []string{"never"}, Disabled: true}
		if got := f.state("s").Status; got != Pending {
			f.Errorf("at first the server is %s", got)
		}
		tools, version := f.tools()
		if len(tools) != 11 || tools[0].Name != "s_crash" || string(tools[0].Parameters) != `{"type":"object"}` {
			f.Fatalf("tools: %v", tools)
		}
		got, _ := json.Marshal([]any{f.pool.Status(f.scope(), f.servers), f.pool.Resources(f.Context(), f.scope(), f.servers)})
		want := `[[{"name":"off","status":{"status":"disabled"}},{"name":"s","title":"Test","status":{"status":"connected"}}],` +
			`{"resources":[{"server":"s","name":"r","uri":"test://r","mimeType":"text/plain"}],` +
			`"templates":[{"server":"s","name":"t","uriTemplate":"test://t/{id}"}]}]`
		if diff := cmp.Diff(want, string(got)); diff != "" {
			f.Error(diff)
		}
		if _, again := f.tools(); again != version {
			f.Error("the version changed and the tools did not")
		}
		<-f.changes // The connection.
		f.text("s_grow", "")
		<-f.changes
		if tools, next := f.tools(); len(tools) != 12 || next == version {
			f.Errorf("after a change: %d tools, version %d then %d", len(tools), version, next)
		}
	})
}

func TestNoServers(t *testing.T) {
	f := newFixture(t)
	if tools, version := f.tools(); tools != nil || version != 0 || len(f.pool.groups) != 0 {
		t.Errorf("got %v, %d, and %d groups", tools, version, len(f.pool.groups))
	}
}

func TestAddReconfigureRemoveClose(t *testing.T) {
	f := newFixture(t)
	f.servers["s"] = f.local()
	first, stale := f.text("s_pid", ""), f.tool("s_echo")
	config := f.local()
	config.Env = map[string]string{"B": "own"}
	f.servers["s"] = config
	if got := f.text("s_env", ""); got != "baseown" || alive(first) {
		t.Errorf("reconfigured: environment %q, old process alive %v", got, alive(first))
	}
	if _, err := stale.Call(t.Context(), nil); err == nil || f.noted("echo") != 0 {
		t.Errorf("a tool of the old configuration: %v", err)
	}
	if !f.remove("s") || f.remove("s") || f.remove("none") {
		t.Error("Remove must succeed once, and only for a server")
	}
	if tools, _ := f.tools(); len(tools) != 0 {
		t.Error("a removed server has tools")
	}
	f.pool.limits.added = 1
	if err := f.pool.Add(f.scope(), "s", f.local()); err != nil || f.text("s_env", "") != "basebase" {
		t.Errorf("an added server must override the configured one: %v", err)
	}
	if f.pool.Add(f.scope(), "more", f.local()) == nil {
		t.Error("added past the limit")
	}
	if tools, _ := f.pool.Tools(t.Context(), identity.Scope{Directory: t.TempDir()}, nil); len(tools) != 0 {
		t.Error("an added server shows in another directory")
	}
	last := f.text("s_pid", "")
	f.pool.Close()
	if alive(last) {
		t.Error("a server outlived Close")
	}
}

func TestIdleServerStopsAndACallWakesIt(t *testing.T) {
	f := newFixture(t)
	f.servers["s"] = f.local()
	pid, echo := f.text("s_pid", ""), f.tool("s_echo")
	s := f.pool.groups[f.scope()].servers["s"]
	age := func() {
		f.pool.mu.Lock()
		defer f.pool.mu.Unlock()
		s.used = s.used.Add(-f.pool.limits.idle)
		s.idle.Reset(0)
	}
	age()
	f.until("the process is gone", func() bool { return !alive(pid) })
	if result, err := echo.Call(t.Context(), nil); err != nil || result.Output[0] != "{}" {
		t.Fatalf("got %v, %v", result, err)
	}

	f.hang(t.Context())
	age()
	s.sleepIfIdle()
	if f.state("s").Status != Connected {
		t.Error("stopped during a call")
	}
}

func TestPoolLimits(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.running, f.pool.limits.directories = 1, 3
	f.servers["s"] = f.remote()
	f.tools()
	f.servers["extra"] = f.servers["s"]
	f.untilFailed("extra", "limit")
	for i := range 10 {
		f.pool.Status(identity.Scope{Directory: fmt.Sprint("/", i)}, map[string]Config{"off": {Disabled: true}})
	}
	if n := len(f.pool.groups); n > 3 || f.state("s").Status != Connected {
		t.Errorf("%d directories, and the one in use is %v", n, f.state("s"))
	}
}

func TestBadServersFailAlone(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.restarts = backoff.Policy{Min: time.Hour, Max: time.Hour}
	sh := func(script string) []string { return []string{"/bin/sh", "-c", script} }
	bad := map[string]Config{
		"executable file not found":         {Command: []string{"no-such-mcp-server"}},
		"working directory":                 {Command: sh(":"), Dir: "missing"},
		"valid http or https URL":           {URL: "ftp://localhost"},
		"did not start within":              {Command: sh("sleep 600"), Startup: 50 * time.Millisecond},
		"without reading":                   {Command: sh(`i=0; while [ $i -lt 5000 ]; do i=$((i+1)); echo '{"jsonrpc":"2.0","id":'$i',"method":"ping"}'; done; sleep 600`)},
		"ends: inherited= found=[redacted]": {Command: sh("echo inherited=$TROUPE_WEBHOOK_SECRET found=the-webhook-secret >&2; exit 1")},
		"code 7; its stderr ends: key [redacted]": {
			Command: sh("echo key $KEY >&2; exit 7"), Env: map[string]string{"KEY": "a-long-secret"},
		},
	}
	f.servers["s"] = f.local()
	maps.Copy(f.servers, bad)
	f.text("s_echo", "")
	for cause := range bad {
		f.untilFailed(cause, cause)
	}
}

func TestToolNames(t *testing.T) {
	long := strings.Repeat("x", 100)
	servers := []*server{
		{name: "a", tools: []definition{{name: "b_c"}, {name: "plain-1"}, {name: long + "1"}, {name: long + "2"}}},
		{name: "a_b", tools: []definition{{name: "c"}}},
		{name: "é \n", tools: []definition{{name: "x.y"}}},
	}
	var names []string
	for _, tool := range toolsOf(servers) {
		names = append(names, tool.Name)
		if !regexp.MustCompile(`^[\w-]{1,64}$`).MatchString(tool.Name) {
			t.Errorf("unsafe name %q", tool.Name)
		}
	}
	if len(names) != 6 || !slices.Contains(names, "a_plain-1") || slices.Contains(names, "a_b_c") {
		t.Errorf("names: %q", names)
	}
}

func TestAReleasedDirectorysServersStopUntilTheirNextUse(t *testing.T) {
	f := newFixture(t)
	f.servers["s"] = f.local()
	first := f.text("s_pid", "")
	if !slices.Equal(f.pool.Directories(), []string{f.dir}) || !f.pool.Release(f.dir) || len(f.pool.Directories()) > 0 {
		t.Error("the directory was not released")
	}
	f.until("the server ends", func() bool { return !alive(first) })
	if !alive(f.text("s_pid", "")) {
		t.Error("the server has not started again")
	}
}

func TestAnUnusedServerMakesRoom(t *testing.T) {
	f := newFixture(t)
	f.pool.limits.running, f.pool.limits.evictable = 1, 0
	f.servers["s"] = f.local()
	first := f.text("s_pid", "")
	f.dir = t.TempDir()
	f.until("the next directory's server runs", func() bool { return f.state("s").Status == Connected })
	if alive(first) {
		t.Error("two servers run, and the limit is one")
	}
}

func TestOnlyNewerOverridesAreAdopted(t *testing.T) {
	f, other := newFixture(t), NewPool(Options{})
	defer other.Close()
	f.pool.limits.directories = 1
	if err := errors.Join(f.pool.Add(f.scope(), "old", Config{Disabled: true}), other.Add(f.scope(), "new", Config{Disabled: true})); err != nil {
		t.Fatal(err)
	}
	other.Adopt(f.pool.Overrides()[0])
	f.pool.Adopt(other.Overrides()[0])
	for _, pool := range []*Pool{f.pool, other} {
		if list := pool.Status(f.scope(), nil); len(list) != 1 || list[0].Name != "new" {
			t.Errorf("the servers are %v", list)
		}
	}
	if f.pool.Add(identity.Scope{Directory: t.TempDir()}, "more", Config{Disabled: true}) == nil {
		t.Error("more directories have added servers than the limit allows")
	}
}
