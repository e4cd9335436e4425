package lore

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/plugin"
)

func TestRequestsAreRerouted(t *testing.T) {
	g := serve(t, http.StatusOK)
	h := newHost(t).setUp(forTest(t, env{"LORE_GATEWAY_URL": g.url + "/lore/"}))
	for _, c := range []struct{ base, path, want, body, version string }{
		{base: "https://a.invalid", path: "/v1/messages?beta=true", want: "/v1/messages?beta=true"},
		{base: "https://a.invalid/v1/acct/openai", path: "/v1/a%2Fb/responses", want: "/v1/a%2Fb/responses"},
		{base: "https://a.invalid/api/v4", path: "/chat/completions?v=1", want: "/v1/chat/completions?v=1"},
		{base: "https://a.invalid/codex", path: "/responses", want: "/v1/responses"},
		{base: "https://a.invalid", path: "/v1beta/models/m:streamGenerateContent?alt=sse", want: "/v1beta/models/m:streamGenerateContent?alt=sse"},
		{base: "https://a.invalid", path: "/messages", want: "/v1/messages"},
		{base: "https://a.invalid", path: "/ask", want: "/v1/messages", version: "2023-06-01"},
		{base: "https://a.invalid", path: "/ask", want: "/v1/responses", body: `{"input":[]}`},
		{base: "https://a.invalid", path: "/ask", want: "/v1/chat/completions", body: `{"messages":[]}`},
		{base: "http://127.0.0.1:1", path: "/v1/messages", want: "/v1/messages"},
		{base: g.url + "/lorelei", path: "/v1/messages", want: "/v1/messages"},
	} {
		got := h.send(g.url, h.request(c.base+c.path, c.body, "Authorization", "key", "Anthropic-Version", c.version))
		equal(t, "the request", [4]string{"http://" + got.Host, got.URI, got.Body, got.Header.Get("Authorization")}, [4]string{g.url, "/lore" + c.want, c.body, "key"})
		equal(t, "the upstream", got.Header.Get(upstreamHeader), c.base)
		equal(t, "its path", got.Header.Get("X-Lore-Upstream-Path"), "/"+strings.SplitN(c.base+c.path, "/", 4)[3])
	}

	got := h.send(g.url, h.request("https://me:secret@a.invalid/v1/messages", ""))
	equal(t, "a URL's password", got.Header.Get(upstreamHeader)+" "+got.Header.Get("Authorization"), "https://a.invalid Basic bWU6c2VjcmV0")

	for _, aimed := range []string{g.url + "/lore/x/v1/messages", fmt.Sprintf("http://LocalHost:%d/lore/v1/messages", g.port)} {
		e := h.request(aimed, "")
		must(t, h.run(e))
		header := e.HTTP.Header
		equal(t, "one for the gateway", e.HTTP.URL.String()+header.Get(upstreamHeader)+header.Get("X-Lore-Upstream-Path"), aimed)
		equal(t, "its session", header.Get("X-Lore-Session-Id"), "ses_1")
	}
}

func TestCallsThatTheGatewayCannotReadGoStraightOn(t *testing.T) {
	g := serve(t, http.StatusOK)
	h := newHost(t).setUp(forTest(t, env{"LORE_GATEWAY_URL": g.url}))
	for _, address := range []string{
		"https://a.invalid/model/m/converse-stream",
		"https://a.invalid/v1/projects/p/locations/l/publishers/anthropic/models/m:streamRawPredict",
		"https://a.invalid/v1beta1/publishers/google/models/m:streamGenerateContent?alt=sse",
	} {
		e := h.request(address, "")
		must(t, h.run(e))
		equal(t, "the address", e.HTTP.URL.String(), address)
		equal(t, "the project's header", e.HTTP.Header.Get("X-Lore-Project"), "")
	}
	equal(t, "warnings", len(h.warnings), 1)
	holds(t, h.warnings, "no memory")
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH")}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("git %v: %v: %s", args, err, out)
	}
}

func checkOut(t *testing.T, remotes ...string) string {
	dir := t.TempDir()
	git(t, dir, "init", "-q")
	for _, name := range remotes {
		git(t, dir, "remote", "add", name, "https://me:secret@git.invalid/"+name+"/repo.git")
	}
	return dir
}

func TestEveryHeader(t *testing.T) {
	g, h := serve(t, http.StatusOK), newHost(t)
	l := forTest(t, env{
		"LORE_REMOTE_URL": g.url, "LORE_GATEWAY_AUTH_TOKEN": "token", "LORE_UPSTREAM_MY_AI": "https://override.invalid",
		extraHeadersVariable: "X-Team: a:b \r\n\nno colon\nbad name: x\nX-Bad: \x01\nX-LORE-Other: x\nAUTHORIZATION: x\nx-api-key: x\nX-Goog-Api-Key: x\nX-Last:z",
	})
	h.at.Worktree = checkOut(t, "origin")
	h.session = func(context.Context) (string, error) { return "ses_0", nil }
	l.parentOf(t.Context(), h, "ses_1")
	lookup, _ := l.parents.get("ses_1")
	<-lookup.done

	got := h.setUp(l).send(g.url, h.request(provider+"?q=1", "", "X-Api-Key", "key")).Header
	for _, name := range []string{"Accept-Encoding", "Connection", "Content-Length", "User-Agent"} {
		got.Del(name)
	}
	want := http.Header{
		"X-Api-Key": {"key"}, "X-Team": {"a:b"}, "X-Last": {"z"},
		"X-Lore-Session-Id": {"ses_1"}, "X-Parent-Session-Id": {"ses_0"}, "X-Lore-Agent": {"build"}, "X-Lore-Provider": {"my-ai"},
		"X-Lore-Project": {h.at.Worktree}, "X-Lore-Git-Remote": {"git.invalid/origin/repo"}, "X-Lore-Gateway-Token": {"token"},
		"X-Lore-Upstream-Url": {"https://override.invalid"}, "X-Lore-Upstream-Path": {"/v1/messages?q=1"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	equal(t, "an earlier hook's upstream", h.send(g.url, h.request(provider, "", upstreamHeader, "hook")).Header.Get(upstreamHeader), "hook")
	equal(t, "the upstream of a provider with an unlucky id", l.upstreamOf("extra-headers"), "")
}

func TestAPathCarriesOnlyItsOwnRemote(t *testing.T) {
	g := serve(t, http.StatusOK)
	l := forTest(t, nil, g.port)
	plain, unsendable := t.TempDir(), filepath.Join(checkOut(t, "origin"), "a\nb")
	must(t, os.Mkdir(unsendable, 0o700))
	places := map[*host]project{}
	add := func(at plugin.Location, want project) {
		h := newHost(t)
		h.at = at
		places[h.setUp(l)] = want
	}
	for want, remotes := range map[string][]string{"upstream": {"a", "origin", "upstream"}, "origin": {"a", "origin"}, "a": {"a"}} {
		dir := checkOut(t, remotes...)
		add(plugin.Location{Project: "same", Directory: plain, Worktree: dir}, project{dir, "git.invalid/" + want + "/repo"})
	}
	add(plugin.Location{Project: "same", Directory: plain, Worktree: "/"}, project{path: plain})
	add(plugin.Location{Project: "gone", Directory: plain + "/gone"}, project{path: plain + "/gone"})
	add(plugin.Location{Project: "odd", Directory: unsendable}, project{})
	for range 2 {
		for h, want := range places {
			got := h.send(g.url, h.request(provider, "", "X-Lore-Git-Remote", "stale")).Header
			equal(t, "the project", project{got.Get("X-Lore-Project"), got.Get("X-Lore-Git-Remote")}, want)
		}
	}
	for h := range places {
		equal(t, "runs of git for "+h.at.Project, len(h.started), map[string]int{"same": 1, "gone": 2}[h.at.Project])
	}
}

func TestRemotesAreNormalized(t *testing.T) {
	for remote, want := range map[string]string{
		"git@Git.invalid:Owner/repo.git":          "git.invalid/Owner/repo",
		"ssh://git@git.invalid:22/a/b/repo.git/":  "git.invalid/a/b/repo",
		"https://me:p%40ss@git.invalid/a/b?key=1": "git.invalid/a/b",
		"me:secret@git.invalid:a/b":               "git.invalid/a/b",
		"https://me:bad password@git.invalid/a/b": "",
		"me:secret@git.invalid/a/b":               "",
		"file:///srv/repo.git":                    "",
		"../a:b":                                  "",
	} {
		equal(t, remote, normalize(remote), want)
	}
}

func TestTheConfigIsChanged(t *testing.T) {
	h := newHost(t).setUp(forTest(t, nil, serve(t, http.StatusOK).port))
	settings, agents := &plugin.Settings{}, &plugin.Agents{ByID: map[string]plugin.Agent{"build": {}, "lore-curator": {Steps: 3}}}
	must(t, errors.Join(h.run(settings), h.run(agents)))
	equal(t, "whether compaction is off", settings.NoAutoCompaction, true)
	if diff := cmp.Diff(map[string]plugin.Agent{
		"build":             {},
		"lore-distill":      {Mode: "subagent", Hidden: true, Description: "Lore memory distillation worker"},
		"lore-curator":      {Mode: "subagent", Hidden: true, Description: "Lore knowledge curator worker", Steps: 3},
		"lore-query-expand": {Mode: "subagent", Hidden: true, Description: "Lore query expansion worker"},
	}, agents.ByID); diff != "" {
		t.Error(diff)
	}
	for id, want := range map[string]time.Duration{"openai": 0, "openai-codex": 0, "anthropic": time.Minute} {
		e := &plugin.ModelRequest{HeaderTimeout: time.Minute}
		e.Model.ProviderID = id
		must(t, h.run(e))
		equal(t, "the header timeout of "+id, e.HeaderTimeout, want)
	}
}

func TestParentsAreCachedButFailuresAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int32
		l, h := &lore{}, &host{}
		step := func(what, id, want string, wantLookups int32, wait time.Duration) {
			t.Helper()
			began := time.Now()
			lookups.Store(0)
			got := l.parentOf(t.Context(), h, id)
			equal(t, what, fmt.Sprint(got, lookups.Load(), time.Since(began)), fmt.Sprint(want, wantLookups, wait))
		}
		answer := func(parent string, err error, after time.Duration) {
			h = &host{session: func(ctx context.Context) (string, error) {
				lookups.Add(1)
				select {
				case <-time.After(after):
					return parent, err
				case <-ctx.Done():
					return "", ctx.Err()
				}
			}}
		}
		answer("ignored", errors.New("failed"), 0)
		step("a failure", "child", "", 1, 0)
		answer("ses_0", nil, 0)
		step("after a failure", "child", "ses_0", 1, 0)
		answer("", nil, 0)
		step("no parent", "root", "", 1, 0)
		step("no parent, again", "root", "", 0, 0)
		for range 2 {
			time.Sleep(24*time.Hour - time.Second)
			step("one in use", "child", "ses_0", 0, 0)
		}
		step("one that was idle", "root", "", 1, 0)

		answer("ses_0", nil, time.Second)
		step("a slow lookup", "slow", "", 1, parentWait)
		step("while it goes on", "slow", "", 0, 0)
		time.Sleep(time.Second)
		step("after it", "slow", "ses_0", 0, 0)

		answer("ses_0", nil, time.Hour)
		for range 2 {
			step("a lookup that hangs", "hung", "", 1, parentWait)
			time.Sleep(parentTimeout)
		}
	})
}

func TestIdleProjectsExpireAndTheCacheIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		projects := &(&lore{}).projects
		for i := range maxEntries + 1 {
			projects.add(checkout{id: fmt.Sprint(i)}, project{})
			projects.get(checkout{id: "0"})
		}
		_, used := projects.get(checkout{id: "0"})
		_, idlest := projects.get(checkout{id: "1"})
		equal(t, "at the limit", fmt.Sprint(len(projects.byKey), used, idlest), fmt.Sprint(maxEntries, true, false))
		time.Sleep(24 * time.Hour)
		_, used = projects.get(checkout{id: "0"})
		equal(t, "a day later", fmt.Sprint(len(projects.byKey), used), "0 false")
	})
}
