//go:build slow

package tests

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// installed is where these tests keep the binary that they replace.
const installed = "bin/troupe"

func newUpgradeSite(t *testing.T) *rig.Site {
	t.Helper()
	site := newSite(t)
	site.UseSingleNode("tests/cluster upgrades nodes")
	site.Link(installed, rig.Binary())
	return site
}

func serveInstalled(site *rig.Site) *rig.Host {
	return site.ServeBy(`exec "$HOME/` + installed + `" serve --port=0`)
}

func upgrades(site *rig.Site, result string) int {
	return int(site.Metrics()[`troupe_upgrades_total{result="`+result+`"}`])
}

// request returns one that carries the site's password.
func request(t *testing.T, site *rig.Site, method, url string) *http.Request {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	rig.Must(t, err)
	r.SetBasicAuth("opencode", site.Env["OPENCODE_PASSWORD"])
	return r
}

// keepCreating creates sessions until stop is called, and fails the test if any request does.
// Go's client repeats no POST that a server has read.
func keepCreating(t *testing.T, site *rig.Site, client *http.Client, url string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range 2 {
		r := request(t, site, "POST", url+"/api/session")
		clients.Go(func() {
			for ctx.Err() == nil {
				r := r.Clone(t.Context())
				r.Body = io.NopCloser(strings.NewReader("{}"))
				response, err := client.Do(r)
				if err != nil {
					t.Errorf("a request failed: %v", err)
					return
				}
				text, _ := io.ReadAll(response.Body)
				response.Body.Close()
				rig.Equal(t, "the status of "+string(text), response.StatusCode, http.StatusOK)
				time.Sleep(5 * time.Millisecond) // This only spares the machine.
			}
		})
	}
	stop = func() {
		cancel()
		clients.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestUpgradesGoUnnoticed(t *testing.T) {
	site := newUpgradeSite(t)
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return rig.Shell("echo before; " + gated + "; echo after; exit 3")
		}
		return scripted.Say(r.Results()[0])
	})
	host := serveInstalled(site)
	run := site.Troupe("run", "--auto", "Build.")
	site.AwaitFile("effects")
	s := site.OnlySession()
	record, err := os.ReadFile(filepath.Join(site.Data, "host.json"))
	rig.Must(t, err)

	// One connection that is never opened again: it is idle in one upgrade, and waits in the others.
	conn, err := net.Dial("tcp", strings.TrimPrefix(host.URL, "http://"))
	rig.Must(t, err)
	defer conn.Close()
	replies := bufio.NewReader(conn)
	nextStatus := func() int {
		response, err := http.ReadResponse(replies, nil)
		rig.Must(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	// Without a first request, the host would close it after a few seconds.
	rig.Must(t, request(t, site, "GET", host.URL+"/healthz").Write(conn))
	rig.Equal(t, "the first status", nextStatus(), http.StatusOK)
	stop := keepCreating(t, site, &http.Client{Transport: &http.Transport{}}, host.URL)
	host.Upgrade()
	rig.Must(t, request(t, site, "POST", host.URL+"/api/experimental/session/"+s.ID+"/wait").Write(conn))
	host.Upgrade()
	host.Upgrade()
	stop()

	site.Write("gate", "")
	rig.Equal(t, "the wait's status", nextStatus(), http.StatusNoContent)
	rig.Equal(t, "the state after the wait", s.Status().Get("state").Str, "idle")
	rig.Contains(t, run.Exits(0).Stdout(), "before\nafter", "3")
	rig.Equal(t, "the effects", site.Read("effects"), "ran\n")
	rig.Equal(t, "the upgrades", upgrades(site, "succeeded"), 3)
	now, err := os.ReadFile(filepath.Join(site.Data, "host.json"))
	rig.Must(t, err)
	rig.Equal(t, "the record", string(now), string(record))
	host.Stop()
}

func TestAnUpgradeWithTLSFailsNoRequest(t *testing.T) {
	site := newUpgradeSite(t)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: certify(t, site, "host.example", time.Unix(1, 0))}}
	site.Model.Expect(rig.Shell(gated), scripted.Say("Done."))
	host := site.Serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
	run := site.Troupe("run", "--auto", "Build.")
	site.AwaitFile("effects")
	stop := keepCreating(t, site, client, host.URL)

	key := site.Read("key.pem")
	site.Write("key.pem", "half a key")
	host.Signal(syscall.SIGUSR2)
	host.AwaitLog("failed its check (exit status 1): load the certificate cert.pem")
	site.Write("key.pem", key)
	host.Upgrade()
	stop()
	site.Write("gate", "")
	rig.Equal(t, "stdout", run.Exits(0).Stdout(), "Done.\n")
}

func TestAnUpgradeFindsTheBinaryAsItWasStarted(t *testing.T) {
	rig.NeedLinux(t)
	for name, start := range map[string]string{
		"on the PATH": `PATH=$HOME/bin:$PATH exec troupe`,
		"relative":    `exec ../bin/troupe`,
	} {
		t.Run(name, func(t *testing.T) {
			site := newUpgradeSite(t)
			host := site.ServeBy(start + " serve --port=0")
			host.Upgrade()
			name, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", host.PID()))
			rig.Must(t, err)
			rig.Equal(t, "the name of the process", string(name), "troupe\n")

			site.Script(installed, `echo "$$" > started; exec "$troupe" "$@"`)
			host.Upgrade()
			rig.Equal(t, "the pid of the new program", site.Read("started"), fmt.Sprintln(host.PID()))
		})
	}
}

// serviceManager returns what gives the next message that the site's host sends to systemd.
func serviceManager(t *testing.T, site *rig.Site) (next func() string) {
	dir, err := os.MkdirTemp("", "notify") //nolint:usetesting // A socket's path must be short.
	rig.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	site.Env["NOTIFY_SOCKET"] = filepath.Join(dir, "socket")
	socket, err := net.ListenPacket("unixgram", site.Env["NOTIFY_SOCKET"])
	rig.Must(t, err)
	t.Cleanup(func() { socket.Close() })
	return func() string {
		t.Helper()
		message := make([]byte, 4096)
		rig.Must(t, socket.SetDeadline(time.Now().Add(rig.Timeout)))
		n, _, err := socket.ReadFrom(message)
		rig.Must(t, err)
		return string(message[:n])
	}
}

func TestABadUpgradeIsRefused(t *testing.T) {
	site := newUpgradeSite(t)
	notified := serviceManager(t, site)
	hold := make(chan struct{})
	// Had the host closed, the model would be asked again.
	site.Model.Expect(scripted.Reply{Text: []string{"Half a thought"}, Hold: hold})
	host := serveInstalled(site)
	rig.Contains(t, notified(), "READY=1")
	s := site.NewSession()
	s.Prompt("Think.")
	site.Model.Await(1)

	script := func(text string) func() { return func() { site.Script(installed, text) } }
	cases := []struct {
		cause string
		setUp func()
	}{
		{"no such file", func() { site.Link(installed, "nothing") }},
		{"cannot be run: permission denied", func() { site.Link(installed, filepath.Join(site.Dir, "add.sh")) }},
		{"is not troupe", script("true")},
		{"killed", script("kill -9 $$")},
		{"too old to take over", script("echo 'troupe: unknown flag: --check' >&2; exit 2")},
		{"too old to read", script(`"$troupe" "$@" | sed 's/format [0-9]*/format 1/'`)},
		{"would lose its default model", func() {
			site.Link(installed, rig.Binary())
			site.Config["model"] = "next/scripted"
			site.Config["providers"] = rig.Object{"next": rig.Object{
				"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": "{env:NOT_SET}"},
			}}
			site.SaveConfig()
		}},
		{"lifecycle.drain", func() {
			site.Config["lifecycle"] = rig.Object{"drain": "soon"}
			site.SaveConfig()
		}},
	}
	for _, c := range cases {
		c.setUp()
		host.Signal(syscall.SIGUSR2)
		rig.Contains(t, notified(), "RELOADING=1")
		rig.Contains(t, notified(), "READY=1", "The upgrade was refused", c.cause)
		host.AwaitLog(c.cause)
	}
	rig.Equal(t, "the refusals", upgrades(site, "refused"), len(cases))
	close(hold)
	s.AwaitHistory("user: Think. | Half a thought | succeeded")
}

func TestAnUpgradeReadsTheConfigAndLeaksNothing(t *testing.T) {
	rig.NeedLinux(t)
	site := newUpgradeSite(t)
	notified := serviceManager(t, site)
	site.Env["PROVIDER_API_KEY"] = "a key from the environment"
	host := serveInstalled(site)
	site.Config["model"] = "next/scripted"
	site.Config["providers"] = rig.Object{"next": rig.Object{
		"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": "{env:PROVIDER_API_KEY}"},
	}}
	site.SaveConfig()
	host.Upgrade()
	for _, state := range []string{"READY=1", "RELOADING=1", "READY=1"} {
		rig.Contains(t, notified(), state)
	}

	// The keeper starts only now, and passes on whatever the host does.
	site.Model.Expect(rig.Shell("env; ls -l /proc/$$/fd"), scripted.Say("Done."))
	site.Troupe("run", "--auto", "Look.").Exits(0)
	asked := site.Model.Await(2)
	rig.Contains(t, asked.Header.Get("Authorization"), site.Env["PROVIDER_API_KEY"])
	seen := asked.Results()[0]
	rig.Contains(t, seen, "HOME=", "/dev/null")
	for _, leak := range []string{"TROUPE_UPGRADE", "NOTIFY_SOCKET", "socket:", "memfd:upgrade", site.Data, rig.Binary()} {
		rig.Equal(t, leak+" in "+seen, strings.Contains(seen, leak), false)
	}
}

// slowMCPServer returns the config of a server whose tool "call" ends when finish is closed.
func slowMCPServer(t *testing.T, started chan<- struct{}, finish <-chan struct{}) rig.Object {
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	tool := &sdk.Tool{Name: "call", InputSchema: rig.Object{"type": "object"}}
	server.AddTool(tool, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		started <- struct{}{}
		select {
		case <-finish:
		case <-t.Context().Done():
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "called"}}}, nil
	})
	options := &sdk.StreamableHTTPOptions{Stateless: true}
	listener := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, options))
	t.Cleanup(listener.Close)
	return rig.Object{"type": "remote", "url": listener.URL}
}

func TestAnUpgradeWaitsForAnMCPCall(t *testing.T) {
	site := newUpgradeSite(t)
	started, finish := make(chan struct{}, 1), make(chan struct{})
	site.Config["mcp"] = rig.Object{"slow": slowMCPServer(t, started, finish)}
	site.Config["lifecycle"] = rig.Object{"drain": 1}
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Use("slow_call", rig.Object{}))
		}
		return scripted.Say(r.Results()[0])
	})
	host := serveInstalled(site)
	s := site.NewSession()
	s.Prompt("Call.")
	<-started

	site.Script(installed, `"$troupe" "$@" --check > /dev/null && echo >> checked; exec "$troupe" "$@"`)
	host.Signal(syscall.SIGUSR2)
	site.AwaitFile("checked")
	host.Signal(syscall.SIGUSR2) // It is kept for the next program.
	site.Call(http.StatusOK, "GET", "/readyz", nil)
	site.NewSession()
	rig.Equal(t, "the upgrades during the call", upgrades(site, "succeeded"), 0)
	close(finish)
	rig.Until(t, "both upgrades are done", func() bool { return upgrades(site, "succeeded") == 2 })
	s.AwaitHistory("user: Call. | slow_call completed | called | succeeded")
}

// startGated has a new session run the gated command.
func startGated(site *rig.Site) rig.Session {
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return rig.Shell(gated)
		}
		return scripted.Say("Done.")
	})
	s := site.NewSession()
	s.Prompt("Build.")
	site.AwaitFile("effects")
	return s
}

func TestAHostComesBackFromAFailedExec(t *testing.T) {
	site := newUpgradeSite(t)
	host := serveInstalled(site)
	s := startGated(site)
	// It passes both checks, and cannot be run after the second.
	site.Script(installed, `[ -e once ] && chmod -x "$0"; : > once; exec "$troupe" "$@"`)
	host.Signal(syscall.SIGUSR2)
	host.AwaitLog("the upgrade has failed")
	site.Link(installed, rig.Binary())
	host.Upgrade()
	site.Write("gate", "")
	s.AwaitHistory("user: Build. | shell completed | Done. | succeeded")
	rig.Equal(t, "the failures", upgrades(site, "failed"), 1)
}

func TestTheDataFolderStaysTakenBetweenTwoPrograms(t *testing.T) {
	site := newUpgradeSite(t)
	host := serveInstalled(site)
	site.Script(installed, `case $* in *--check) ;; *) echo > between; until [ -e gate ]; do sleep 0.05; done ;; esac; exec "$troupe" "$@"`)
	host.Signal(syscall.SIGUSR2)
	site.AwaitFile("between")
	rig.Contains(t, site.Troupe("serve", "--port=0").Exits(1).Stderr(), fmt.Sprint("pid ", host.PID()))
	host.Signal(syscall.SIGUSR2)
	list := site.Troupe("session", "list")
	site.Write("gate", "")
	list.Exits(0)
	host.Stop()
}

// awaitDrain waits until the host starts no further step. Its log says so a little earlier.
func awaitDrain(t *testing.T, site *rig.Site) {
	t.Helper()
	rig.Until(t, "the host drains", func() bool {
		reply, _ := site.Try("GET", "/readyz", nil)
		return reply.Status == http.StatusServiceUnavailable
	})
}

func TestSIGTERMEndsAnUpgrade(t *testing.T) {
	site := newUpgradeSite(t)
	site.Config["lifecycle"] = rig.Object{"drain": "1h"}
	host := serveInstalled(site)
	s := startGated(site)
	site.Script(installed, `echo > checking; sleep 600`)
	host.Signal(syscall.SIGUSR2)
	site.AwaitFile("checking")
	host.Signal(syscall.SIGTERM)
	awaitDrain(t, site)
	host.Signal(syscall.SIGUSR2)
	site.Write("gate", "")
	host.Exits(0)
	site.AwaitNoProcesses()
	site.Serve()
	s.AwaitHistory("user: Build. | shell completed | Done. | succeeded")
}

func TestSIGTERMDuringTheHandOverStillDrains(t *testing.T) {
	site := newUpgradeSite(t)
	site.Config["lifecycle"] = rig.Object{"drain": "1h"}
	host := serveInstalled(site)
	s := startGated(site)
	site.Script(installed, `[ -e once ] && echo > twice && until [ -e checked ]; do sleep 0.05; done; : > once; exec "$troupe" "$@"`)
	host.Signal(syscall.SIGUSR2)
	site.AwaitFile("twice")

	// The hand-over waits for this request's body.
	conn, err := net.Dial("tcp", strings.TrimPrefix(host.URL, "http://"))
	rig.Must(t, err)
	defer conn.Close()
	_, err = fmt.Fprintf(conn, "POST /api/session HTTP/1.1\r\nHost: %s\r\nAuthorization: %s\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n",
		conn.RemoteAddr(), request(t, site, "POST", host.URL).Header.Get("Authorization"))
	rig.Must(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	rig.Must(t, err)
	rig.Contains(t, line, "100 Continue")
	site.Write("checked", "")
	host.AwaitLog("handing over")
	host.Signal(syscall.SIGTERM)
	host.AwaitLog("called off")
	conn.Close()

	awaitDrain(t, site)
	site.Write("gate", "")
	host.Exits(0)
	site.AwaitNoProcesses()
	site.Serve()
	s.AwaitHistory("user: Build. | shell completed | Done. | succeeded")
}
