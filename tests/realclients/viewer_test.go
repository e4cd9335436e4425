//go:build realclients

package realclients

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const hostile = `<img src=x onerror="document.title='owned'"><script>alert(1)</script> [link](https://example.invalid)`

// converse answers the prompts of viewer.mjs. A stream stays open until released.
func converse(release <-chan struct{}) scripted.Script {
	return func(r *scripted.Request) scripted.Reply {
		switch prompt := r.Prompt(); {
		case strings.HasPrefix(prompt, "The test fails"):
			return fix(r.Step())
		case prompt == "Ask me." && r.Step() == 0:
			options := []rig.Object{{"label": "Patch", "description": "Only the fix"}, {"label": "Minor", "description": "With the new flags"}}
			return scripted.Run(scripted.Use("question", rig.Object{"questions": []rig.Object{
				{"header": "Release", "question": "Which release is this for?", "options": options},
			}}))
		case prompt == "Delete it." && r.Step() == 0:
			return rig.Shell("rm add.sh # \u202e")
		case r.Step() > 0:
			return scripted.Say("Noted: " + strings.Join(r.Results(), ""))
		case prompt == "Count.":
			reply := scripted.Reply{Hold: release}
			for i := range 60 {
				reply.Text = append(reply.Text, fmt.Sprintf("Line %d.\n\n", i+1))
			}
			return reply
		case prompt == "Stall.":
			return rig.Stall("Let me think")
		case prompt == "Fail.":
			return rig.Refuse("the model is overloaded")
		}
		return scripted.Say(r.Model + " heard: " + r.Prompt())
	}
}

func fix(step int) scripted.Reply {
	switch step {
	case 0:
		reply := rig.Shell("sh test.sh")
		reply.Reasoning, reply.Text = []string{"I should see it fail ", "before I change anything."}, []string{"I'll run ", "it first."}
		return reply
	case 1:
		return scripted.Run(scripted.Use("read", rig.Object{"path": "add.sh"}))
	case 2:
		return scripted.Run(scripted.Use("edit", rig.Object{"path": "add.sh", "oldString": "$1 - $2", "newString": "$1 + $2"}))
	case 3:
		return rig.Shell("sh test.sh")
	}
	return scripted.Say("**Fixed.** `add` subtracted its arguments. It now reads:\n\n```sh\nadd() { echo $(($1 + $2)); }\n```\n\n" +
		"- `test.sh` passes.\n- Nothing else calls `add`, so no other behaviour changes.")
}

// A gate is a proxy that serves a relay under a prefix, and can lose its traffic.
type gate struct {
	*httptest.Server
	// shut refuses connections, and mute drops what the relay sends on open ones.
	shut, mute atomic.Bool
	conns      sync.Map
}

type mutable struct {
	net.Conn
	mute *atomic.Bool
}

func (c mutable) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.mute.Load() {
			return n, err
		}
	}
}

func newGate(t *testing.T, relay *atomic.Pointer[url.URL]) *gate {
	g := &gate{}
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		if err != nil {
			return nil, err
		}
		g.conns.Store(conn, nil)
		if g.shut.Load() {
			return nil, fmt.Errorf("the gate is shut (%w)", conn.Close())
		}
		return mutable{conn, &g.mute}, nil
	}
	g.Server = httptest.NewServer(http.StripPrefix("/relay", &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(relay.Load()) },
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}))
	t.Cleanup(func() { g.cut(); g.Close() })
	return g
}

func (g *gate) cut() {
	g.shut.Store(true)
	for conn := range g.conns.Range {
		_ = conn.(net.Conn).Close() // Most are closed already.
	}
}

func (g *gate) mend() {
	g.mute.Store(false)
	g.shut.Store(false)
}

var relayReady = regexp.MustCompile(`relay listening on (\S+)\n`)

// TROUPE_SCREENSHOTS names a folder for pictures of the page.
func TestAPhoneDrivesAHost(t *testing.T) {
	t.Parallel()
	chromium, err := exec.LookPath("chromium")
	rig.Must(t, err)
	site, release := rig.New(t), make(chan struct{})
	site.Model.Script(converse(release))
	site.AskFor("shell", "edit")
	site.Config["agents"] = rig.Object{"fixer": rig.Object{"mode": "primary"}}
	site.Config["providers"].(rig.Object)["test"].(rig.Object)["models"] = rig.Object{"scripted": rig.Object{}, "other": rig.Object{}}

	var (
		address atomic.Pointer[url.URL]
		relays  []*rig.Process
	)
	startRelay := func() {
		relay := site.Troupe("relay", "--port=0", "--log-level=debug")
		rig.Until(t, "the relay is ready", func() bool { return relayReady.MatchString(relay.Stdout()) })
		u, err := url.Parse(relayReady.FindStringSubmatch(relay.Stdout())[1])
		rig.Must(t, err)
		address.Store(u)
		relays = append(relays, relay)
	}
	issue := func() string { return strings.TrimSpace(site.Troupe("relay", "issue", "ada").Exits(0).Stdout()) }
	hostToken := issue()
	startRelay()
	phoneToken, phone, laptop := issue(), newGate(t, &address), newGate(t, &address)
	site.Env["TROUPE_RELAY_TOKEN"] = hostToken

	// The script asks for these by name. They run here, where a test may fail.
	actions := map[string]func(){
		"start-host": func() { site.Serve("--relay", laptop.URL+"/relay") },
		"cut-phone":  phone.cut, "mend-phone": phone.mend, "mute-phone": func() { phone.mute.Store(true) },
		"cut-host": laptop.cut, "mend-host": laptop.mend,
		"release": func() {
			close(release)
			s := site.OnlySession()
			s.Await("idle")
			s.Prompt("Meanwhile.")
			s.Await("idle")
		},
		"await-idle": func() { site.OnlySession().Await("idle") },
		"await-once": func() {
			rig.Until(t, "the prompt is answered", func() bool { return strings.Contains(site.OnlySession().History(), "heard: Once.") })
		},
		"await-title": func() {
			rig.Until(t, "the host has the title", func() bool {
				return site.OnlySession().Call(http.StatusOK, "GET", "", nil).Get("data.title").Str == "<b>Sums</b>"
			})
		},
		"restart-relay": func() { relays[0].Kill(); startRelay() },
		"revoke":        func() { site.Troupe("relay", "revoke", phoneToken).Exits(0) },
	}
	asked, finished := make(chan string), make(chan struct{}, 1)
	control := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- r.URL.Path[1:]:
		case <-t.Context().Done():
		}
		select {
		case <-finished:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(control.Close)

	script := node(t, site, "viewer.mjs", chromium, phone.URL+"/relay/", control.URL, phoneToken, hostile, os.Getenv("TROUPE_SCREENSHOTS"))
	for !script.Ended() { // Each of its waits has a deadline.
		select {
		case name := <-asked:
			actions[name]()
			finished <- struct{}{}
		case <-time.After(50 * time.Millisecond):
		}
	}
	script.Exits(0)
	rig.Contains(t, site.Read("add.sh"), "$1 + $2")
	for _, relay := range relays {
		if logged := relay.Stderr(); strings.Contains(logged, hostToken) || strings.Contains(logged, phoneToken) {
			t.Errorf("a token is in the relay's log:\n%s", logged)
		}
	}
}
