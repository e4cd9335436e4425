package lore

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func writePortFile(t *testing.T, l *lore, text string) {
	must(t, os.MkdirAll(l.finder.dataFolder(), 0o700))
	must(t, os.WriteFile(filepath.Join(l.finder.dataFolder(), "gateway.port"), []byte(text), 0o600))
}

func TestTheFirstGatewayThatAnswersWins(t *testing.T) {
	for first := range 5 {
		var all []*standIn
		for i := range 5 {
			all = append(all, serve(t, map[bool]int{true: http.StatusServiceUnavailable, false: http.StatusAccepted}[i < first]))
		}
		l := forTest(t, env{"LORE_REMOTE_URL": all[0].url + "/", "LORE_GATEWAY_URL": all[1].url, "LORE_GATEWAY_AUTH_TOKEN": "token"}, all[3].port, all[4].port)
		writePortFile(t, l, fmt.Sprintln(all[2].port))

		hosts := []*host{newHost(t), newHost(t), newHost(t)}
		var setups sync.WaitGroup
		for _, h := range hosts {
			setups.Go(func() { equal(t, "the setup's error", l.plugin().Setup(t.Context(), h), nil) })
		}
		setups.Wait()
		for _, h := range hosts {
			got := h.send(all[first].url, h.request(provider, ""))
			equal(t, "whether the token is sent", got.Header.Get("X-Lore-Gateway-Token") == "token", first == 0)
		}
		for i, g := range all {
			equal(t, fmt.Sprintf("the probes of place %d when %d answers", i, first), g.probes.Load(), map[bool]int32{true: 1}[i <= first])
		}
	}
}

func TestThePortFile(t *testing.T) {
	equal(t, "the folder", forTest(t, env{"HOME": "/h"}).finder.dataFolder(), "/h/.local/share/lore")
	data := t.TempDir()
	l := forTest(t, env{"XDG_DATA_HOME": data})
	equal(t, "the folder", l.finder.dataFolder(), data+"/lore")
	for text, want := range map[string]string{"  80\n\n": "[80]", "": "[]", "0": "[]", "65536": "[]", "80@host": "[]", strings.Repeat(" ", maxPortFileBytes) + "80": "[]"} {
		writePortFile(t, l, text)
		equal(t, text, fmt.Sprint(l.finder.portFromFile()), want)
	}
}

// silence is a network in which nothing answers.
type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestAMissingGatewayIsShownAndChangesNothing(t *testing.T) {
	h := newHost(t)
	l := forTest(t, env{"LORE_REMOTE_URL": "https://me:secret@lore.invalid", "LORE_GATEWAY_URL": "nonsense"}, 1, 1)
	synctest.Test(t, func(t *testing.T) {
		l.finder = newFinder(l.getenv, defaultTimeouts, l.finder.ports)
		l.finder.transport = silence{}
		leaving, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		holds(t, l.plugin().Setup(leaving, h), "deadline")
		for _, wait := range []time.Duration{3 * time.Second, 0} {
			began := time.Now()
			holds(t, l.plugin().Setup(t.Context(), h), "no Lore gateway", "LORE_GATEWAY_URL (not an HTTP URL), https://lore.invalid, http://127.0.0.1:1;")
			equal(t, "the search's time", time.Since(began), wait)
		}
	})
	equal(t, "warnings", len(h.warnings), 2)
	holds(t, h.warnings, "straight to the providers")
	equal(t, "hooks", len(h.hooks), 0)
}

func TestTheEnvironmentTurnsItOff(t *testing.T) {
	for _, vars := range []env{{"LORE_DISABLED": "1"}, {"LORE_DISABLED": "true"}, {"LORE_OPENCODE_FORCE_ACTIVE": "0"}} {
		g := serve(t, http.StatusOK)
		h := newHost(t).setUp(forTest(t, vars, g.port))
		equal(t, fmt.Sprint("the hooks, warnings and probes with ", vars), len(h.hooks)+len(h.warnings)+int(g.probes.Load()), 0)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, options := range []string{`{"command":"lore start"}`, `{"comand":["lore"]}`} {
		h := newHost(t)
		h.options = options
		holds(t, forTest(t, nil).plugin().Setup(t.Context(), h), `the only option is "command"`)
	}
}

// unheard fails the probes of a port. It is free, so it may be anyone's by now.
type unheard struct {
	http.RoundTripper
	port string
}

func (u unheard) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Port() == u.port {
		return nil, os.ErrNotExist
	}
	return u.RoundTripper.RoundTrip(r)
}

func TestTheCommandIsStartedOnAPortThatWorksAndStartedAgain(t *testing.T) {
	taken := serve(t, http.StatusNotFound)
	self, err := os.Executable()
	must(t, err)
	refused, err := freePort(0)
	must(t, err)
	link := filepath.Join(t.TempDir(), "lore")
	must(t, os.Symlink(self, link))
	l, h := forTest(t, nil, taken.port, refused), newHost(t)
	l.finder.transport = unheard{l.finder.transport, fmt.Sprint(refused)}
	h.options = fmt.Sprintf(`{"command":[%q,"gateway","%d"]}`, link, refused)
	h.setUp(l)
	first, process := l.finder.found, h.started[len(h.started)-1]
	equal(t, "the path", h.send(first.url.String(), h.request(provider, "")).URI, "/v1/messages")

	process.Stop()
	<-first.exited
	log, err := os.ReadFile(filepath.Join(l.finder.dataFolder(), "troupe-gateway.log"))
	must(t, err)
	holds(t, string(log), "asked for port "+first.url.Port())
	equal(t, "whether the taken port was tried", strings.Contains(string(log), fmt.Sprintln("port", taken.port)), false)

	e := h.request(provider, "")
	must(t, h.run(e))
	second := l.finder.found
	equal(t, "whether a new gateway gets the request", second != first && e.HTTP.URL.Host == second.url.Host, true)

	must(t, os.Remove(link))
	h.started[len(h.started)-1].Stop() // Git has not run again: its answer is cached.
	<-second.exited
	e = h.request(provider, "")
	holds(t, h.run(e), "did not start")
	holds(t, h.failure, "no Lore gateway")
	equal(t, "the request", fmt.Sprint(e.HTTP.URL, e.HTTP.Header), provider+" map[]")
}

func TestACommandThatFailsIsNotTriedAgain(t *testing.T) {
	for script, cause := range map[string]string{"exit 4": "exited with code 4; its output is in", "sleep 600": "did not answer within"} {
		l, h := forTest(t, nil), newHost(t)
		l.finder.transport, l.finder.timeouts.probe = silence{}, time.Millisecond
		if script == "sleep 600" {
			l.finder.timeouts.start = 50 * time.Millisecond
		}
		h.options = fmt.Sprintf(`{"command":["sh","-c",%q]}`, script)
		for range 2 {
			holds(t, l.plugin().Setup(t.Context(), h), cause)
		}
		equal(t, "starts", len(h.started), map[string]int{"exit 4": 2, "sleep 600": 1}[script])
		equal(t, "whether it still runs", h.started[0].tree.Alive(), false)
	}
}

func TestTheLogAndGitsListingAreBounded(t *testing.T) {
	file, err := os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(t, err)
	defer file.Close()
	must(t, file.Truncate(maxLogBytes-1))
	fmt.Fprint(logFile{file}, "new")
	text, err := os.ReadFile(file.Name())
	must(t, err)
	equal(t, "the log's size", len(text), len("new"))

	var listing head
	for range 2 {
		fmt.Fprint(&listing, strings.Repeat("x", maxGitBytes-1))
	}
	equal(t, "the listing's size", len(listing), maxGitBytes)
}
