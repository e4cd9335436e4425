package tests

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestASecondHostNamesTheFirst(t *testing.T) {
	site := newSite(t)
	first := site.Serve()
	second := site.Troupe("serve", "--port=0").Exits(1)
	rig.Contains(t, second.Stderr(), fmt.Sprint("pid ", first.PID()), site.Data)
	rig.Equal(t, "stdout", second.Stdout(), "")
	// The commands still find the first.
	id := site.NewSession().ID
	rig.Contains(t, site.Troupe("session", "list").Exits(0).Stdout(), id)
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	site := newSite(t)
	site.Serve().Stop()
	rig.Must(t, os.WriteFile(filepath.Join(site.Data, "format"), []byte("999\n"), 0o600))
	journal := func() string {
		names, err := filepath.Glob(filepath.Join(site.Data, "journal", "*"))
		rig.Must(t, err)
		return strings.Join(names, "\n")
	}
	before := journal()
	for _, line := range []string{"serve --port=0", "run Go.", "session list"} {
		rig.Contains(t, site.Troupe(strings.Fields(line)...).Exits(1).Stderr(), "999", "newer troupe")
	}
	rig.Equal(t, "the journal's files", journal(), before)
}

func TestNoModelIsConfigured(t *testing.T) {
	site := newSite(t)
	site.Config = nil
	rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), "No model is configured", "--model")
	host := site.Serve()
	rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), "No model is configured")
	host.Stop()
	rig.Contains(t, host.Stderr(), "No model is configured")
}

func TestAKeyAndAModelNeedNoConfig(t *testing.T) {
	const key = "sk-only-for-this-test"
	site := newSite(t)
	site.Config = nil
	site.Env["OPENAI_API_KEY"], site.Env["OPENAI_BASE_URL"] = key, site.Model.URL
	site.Model.Expect(rig.Shell("env"), scripted.Say("Hello."))
	run := site.Troupe("run", "--model", "openai/any-name", "Go.").Exits(0)
	rig.Equal(t, "stdout", run.Stdout(), "Hello.\n")
	request := site.Model.Await(2)
	rig.Equal(t, "the model", request.Model, "any-name")
	rig.Equal(t, "the key", request.Header.Get("Authorization"), "Bearer "+key)
	rig.Contains(t, request.Results()[0], "HOME="+site.Home)
	for _, secret := range []string{key, site.Env["OPENCODE_PASSWORD"]} {
		if strings.Contains(request.Results()[0]+run.Stderr(), secret) {
			t.Errorf("%s reached a tool or the terminal", secret)
		}
	}
}

func TestAGeneratedPasswordIsKept(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("it must be given a password")
	delete(site.Env, "OPENCODE_PASSWORD")
	host := site.Serve()
	site.Call(http.StatusUnauthorized, "GET", "/api/info", nil)
	site.Call(http.StatusOK, "GET", "/healthz", nil)
	password, err := os.ReadFile(filepath.Join(site.Data, "password"))
	rig.Must(t, err)
	host.Kill()

	host = site.Serve()
	site.Env["TROUPE_PASSWORD"] = strings.TrimSpace(string(password))
	site.Troupe("session", "list", "--server", host.URL).Exits(0)
}

// The steps are those of a client that owns its server, such as T3 Code.
func TestAClientStartsItsOwnServer(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("such a client starts one process")
	site.Env["OPENCODE_CONFIG_CONTENT"] = "{}"
	version := regexp.MustCompile(`\bv?(\d+\.\d+\.\d+)\b`).FindStringSubmatch(site.Troupe("--version").Exits(0).Stdout())
	if version == nil || !strings.HasPrefix(version[1], "2.") {
		t.Fatalf("the first version, %q, does not select OpenCode 2's protocol", version)
	}
	port := freePort(t)
	host := site.Serve("--hostname=127.0.0.1", "--port="+port)
	rig.Equal(t, "stdout", host.Stdout(), "server listening on http://127.0.0.1:"+port+"\n")

	info := site.Call(http.StatusOK, "GET", "/api/info", nil)
	rig.Contains(t, info.Header.Get("Content-Type"), "application/json")
	rig.Equal(t, "the info", info.Get("[version,pid,urls]").Raw, fmt.Sprintf("[%q,%d,[%q]]", version[1], host.PID(), host.URL))
	rig.Equal(t, "paths.tmp is absolute", filepath.IsAbs(info.Get("paths.tmp").Str), true)

	events, ended := make(chan string, 1024), make(chan error, 1)
	go func() {
		defer close(events)
		ended <- site.Stream(t.Context(), "/api/event", func(_ string, e gjson.Result) { events <- e.Get("type").Str })
	}()
	rig.Equal(t, "the first event", <-events, "server.connected")
	site.Model.Expect(scripted.Say("Done."))
	s := site.NewSession()
	s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_t3_turn_" + s.ID + ":1", "text": "Go."})
	rig.Until(t, "the turn's end is announced", func() bool {
		return len(events) > 0 && <-events == "session.execution.succeeded"
	})

	host.SignalGroup(syscall.SIGTERM)
	host.Exits(0)
	rig.Must(t, <-ended)
	site.AwaitNoProcesses()
}

// freePort picks from below the ports that the kernel hands out by itself, so
// that no other test is given it before the host binds it.
func freePort(t *testing.T) string {
	const first, count = 20000, 10000
	for i := range count {
		port := strconv.Itoa(first + (os.Getpid()+i)%count)
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			rig.Must(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return ""
}

// Every command pays for what packages do before main.
func TestNoPackageDoesHeavyWorkAtStart(t *testing.T) {
	const maxBytes = 2 << 20
	site := newSite(t)
	site.Env["GODEBUG"] = "inittrace=1"
	trace := site.Troupe("--version").Exits(0).Stderr()
	rig.Contains(t, trace, "troupe/internal/plugins @")
	for _, match := range regexp.MustCompile(`init (\S+) .* (\d+) bytes`).FindAllStringSubmatch(trace, -1) {
		allocated, err := strconv.Atoi(match[2])
		rig.Must(t, err)
		if allocated > maxBytes {
			t.Errorf("%s allocates %d bytes at start", match[1], allocated)
		}
	}
}
