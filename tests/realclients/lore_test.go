//go:build realclients

package realclients

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// These are here for this package's own loopback: the binary may probe Lore's usual ports.

func TestEveryModelRequestGoesThroughLore(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	var byAgent sync.Map
	gateway := http.NewServeMux()
	gateway.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	gateway.Handle("POST /v1/chat/completions", scripted.Handler(func(r *scripted.Request) scripted.Reply {
		agent := r.Header.Get("X-Lore-Agent")
		byAgent.Store(agent, r.Header)
		switch {
		case agent == "build" && r.Prompt() == "Delegate." && r.Step() == 0:
			return scripted.Run(scripted.Use("subagent", rig.Object{"agent": "general", "description": "Look", "prompt": "Look."}))
		case agent == "general" && r.Header.Get("X-Parent-Session-Id") == "" && r.Step() < 100:
			return rig.Shell("true") // No request waits long for its parent.
		}
		return scripted.Say("## Objective\n- Remembered.")
	}))
	server := httptest.NewServer(gateway)
	t.Cleanup(server.Close)
	// A second spelling is a second chance for a probe that is starved of time.
	site.Env["LORE_REMOTE_URL"], site.Env["LORE_GATEWAY_URL"] = server.URL, strings.Replace(server.URL, "127.0.0.1", "localhost", 1)
	site.Config["plugins"] = []string{"@loreai/opencode"}
	site.Config["compaction"] = rig.Object{"keep": rig.Object{"tokens": 1}}
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": "the-key"}}}
	site.Git("remote", "add", "origin", "git@git.invalid:owner/repo.git")
	site.Serve()
	s := site.NewSession()
	for _, text := range []string{"Delegate.", "Go on."} {
		s.Prompt(text)
		s.Await("idle")
	}
	s.Call(http.StatusOK, "POST", "/compact", rig.Object{})

	for agent, own := range map[string]string{"build": "X-Lore-Session-Id", "title": "X-Lore-Session-Id", "compaction": "X-Lore-Session-Id", "general": "X-Parent-Session-Id"} {
		var got any
		rig.Until(t, "the gateway has a request of "+agent, func() (ok bool) { got, ok = byAgent.Load(agent); return ok })
		for name, want := range map[string]string{
			own: s.ID, "Authorization": "Bearer the-key", "X-Lore-Provider": "test", "X-Lore-Project": site.Dir, "X-Lore-Git-Remote": "git.invalid/owner/repo",
			"X-Lore-Upstream-Url": strings.TrimSuffix(site.Model.URL, "/v1"), "X-Lore-Upstream-Path": "/v1/chat/completions",
		} {
			rig.Equal(t, name+" of "+agent, got.(http.Header).Get(name), want)
		}
	}
	workers := site.Call(http.StatusOK, "GET", "/api/agent", nil).Get(`data.#(id%"lore-*")#.[mode,hidden]`).Raw
	rig.Equal(t, "hidden workers", strings.Count(workers, `["subagent",true]`), 3)
}

func TestWithoutAGatewayRequestsGoStraightToTheProvider(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.Config["plugins"] = []string{"@loreai/opencode"}
	site.Model.Expect(scripted.Say("Hello."))
	site.Serve()
	s := site.NewSession()
	s.Prompt("Hi.")
	s.AwaitHistory("user: Hi. | Hello. | succeeded")
	rig.Equal(t, "Lore's header", site.Model.Await(1).Header.Get("X-Lore-Session-Id"), "")
	rig.Equal(t, "Lore's workers", site.Call(http.StatusOK, "GET", "/api/agent", nil).Get(`data.#(id%"lore-*")#`).Raw, "[]")
	rig.Contains(t, awaitPlugin(t, site, "@loreai/opencode", "failed").Raw, "no Lore gateway", "127.0.0.1:3207, http://127.0.0.1:5673")
}
