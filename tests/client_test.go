package tests

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func ownedServer(t *testing.T, site *rig.Site) *client.Server {
	site.Troupe("--version").Exits(0) // This writes the config.
	server := &client.Server{Binary: rig.Binary(), Dir: site.Dir, Env: site.Command(rig.Binary()).Env}
	t.Cleanup(server.Stop)
	return server
}

func borrowAndPrompt(t *testing.T, site *rig.Site, server *client.Server) (*client.Client, *client.Turn) {
	var c *client.Client
	rig.Until(t, "the server starts", func() bool { // A starved machine may miss a start's deadlines.
		var err error
		if c, err = server.Borrow(t.Context()); err != nil {
			t.Log(err)
		}
		return err == nil
	})
	t.Cleanup(func() { _ = c.Close(t.Context()) })
	s, err := c.Create(t.Context(), client.CreateSession{Title: "Owned", Location: client.Location{Directory: site.Dir}})
	rig.Must(t, err)
	turn, err := c.Prompt(t.Context(), s.ID, client.Prompt{Text: "Go."})
	rig.Must(t, err)
	return c, turn
}

func outcome(t *testing.T, turn *client.Turn) (end error) {
	for _, err := range turn.Events(t.Context()) {
		end = err
	}
	return end
}

func TestAnOwnedServerLeavesNothingBehind(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.Env["TROUPE_PASSWORD"] = "the user's own"
	site.Env["OPENCODE_CONFIG_CONTENT"] = `{"model": "test/from-the-environment"}`
	site.Model.Expect(rig.Shell(stubborn), rig.Shell(stubborn))
	server := ownedServer(t, site)

	c, turn := borrowAndPrompt(t, site, server)
	awaitSleepers(t, site)
	rig.Equal(t, "the model", site.Model.Await(1).Model, "from-the-environment")
	info, err := c.Info(t.Context())
	rig.Must(t, err)
	rig.Must(t, syscall.Kill(info.PID, syscall.SIGKILL))
	if err := outcome(t, turn); !errors.Is(err, client.ErrExited) {
		t.Errorf("after a kill, the turn ended with %v", err)
	}
	site.AwaitNoProcesses()

	_, turn = borrowAndPrompt(t, site, server)
	awaitSleepers(t, site)
	server.Stop()
	if err := outcome(t, turn); !errors.Is(err, client.ErrExited) {
		t.Errorf("after a Stop, the turn ended with %v", err)
	}
	site.AwaitNoProcesses()
}

func TestRunGoesOnAtAnotherURL(t *testing.T) {
	site := newSite(t)
	site.Model.Expect(rig.Stall("Half a"), scripted.Say("Done."))
	first := site.Serve()
	// The other node answers 503 until it has the data folder.
	var second atomic.Pointer[url.URL]
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if to := second.Load(); to != nil {
			httputil.NewSingleHostReverseProxy(to).ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer other.Close()
	defer other.CloseClientConnections()
	urls := first.URL + "," + other.URL
	run := site.Troupe("run", "--server", strings.Repeat(urls+",", 10)+urls, "Go.") // Each URL adds attempts.
	site.Model.Await(1)
	first.Kill()
	to, err := url.Parse(site.Serve().URL)
	rig.Must(t, err)
	second.Store(to)
	rig.Equal(t, "stdout", run.Exits(0).Stdout(), "Done.\n")
	rig.Contains(t, run.Stderr(), "Reconnecting")
	site.OnlySession().AwaitHistory("user: Go. | Done. | succeeded")
}
