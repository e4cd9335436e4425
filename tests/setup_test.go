package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func serveHTTP(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

var sayDone = scripted.Handler(func(*scripted.Request) scripted.Reply { return scripted.Say("Done.") })

// freshSite returns a site with no config, and a catalogue that knows the provider moonshotai.
func freshSite(t *testing.T) *rig.Site {
	site := rig.New(t)
	site.Config = nil
	delete(site.Env, "OPENCODE_DISABLE_MODELS_FETCH")
	site.Env["MOONSHOT_API_KEY"] = "the-key-of-moonshot"
	site.Env["TROUPE_MODELS_URL"] = serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"moonshotai":{"env":["MOONSHOT_API_KEY"],"npm":"@ai-sdk/openai-compatible","api":%q,
			"models":{"kimi-k2":{"tool_call":true,"cost":{"input":1,"output":4}}}}}`, site.Model.URL)
	})
	return site
}

func TestAFirstRunWaitsForTheCatalogue(t *testing.T) {
	for _, args := range [][]string{{"run", "-m", "moonshotai/kimi-k2", "Go."}, {"run", "Go."}} {
		site := freshSite(t)
		rig.Contains(t, site.Troupe("doctor").Exits(0).Stdout(), "moonshotai/kimi-k2 is set up")
		site.Model.Expect(scripted.Say("Done."))
		rig.Contains(t, site.Troupe(args...).Exits(0).Stdout(), "Done.")
	}

	site := freshSite(t)
	site.Env["TROUPE_MODELS_URL"] = serveHTTP(t, http.NotFound)
	rig.Contains(t, site.Troupe("run", "-m", "moonshotai/kimi-k2", "Go.").Exits(1).Stderr(), "catalogue", "answered 404")
}

func TestAHostGetsADefaultModelOnceTheCatalogueIsBack(t *testing.T) {
	site := freshSite(t)
	catalogue := site.Env["TROUPE_MODELS_URL"]
	var back atomic.Bool
	site.Env["TROUPE_MODELS_URL"] = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		if back.Load() {
			http.Redirect(w, r, catalogue, http.StatusFound)
			return
		}
		http.NotFound(w, r)
	})
	site.Serve()
	rig.Contains(t, site.Troupe("run", "Go.").Exits(1).Stderr(), "no default model", "answered 404")
	back.Store(true)
	site.Model.Expect(scripted.Say("Done."))
	rig.Contains(t, site.Troupe("run", "Go.").Exits(0).Stdout(), "Done.")
}

func TestAProviderThatOnlyTheCatalogueHasSaysThatItsFetchIsOff(t *testing.T) {
	site := freshSite(t)
	site.Env["TROUPE_DISABLE_MODELS_FETCH"] = "1"
	rig.Contains(t, site.Troupe("run", "-m", "moonshotai/kimi-k2", "Go.").Exits(1).Stderr(), "TROUPE_DISABLE_MODELS_FETCH")
}

func TestABudgetHasItsPricesOnAFirstRun(t *testing.T) {
	site := freshSite(t)
	site.UseSingleNode("the fetch, which the test holds up, would time out while a cluster forms")
	site.Config = rig.Object{"model": "openai/gpt-6", "budget": rig.Object{"session": rig.Object{"cost": 1}}}
	site.Config["providers"] = rig.Object{"own": rig.Object{
		"settings": rig.Object{"baseURL": site.Model.URL},
		"models":   rig.Object{"m": rig.Object{"cost": rig.Object{"input": 0, "output": 0}}},
	}}
	site.Env["OPENAI_API_KEY"] = "the-key"
	site.Env["OPENAI_BASE_URL"] = site.Model.URL
	published := make(chan struct{})
	site.Env["TROUPE_MODELS_URL"] = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-published:
			fmt.Fprint(w, `{"openai":{"models":{"gpt-6":{"cost":{"input":1,"output":4}}}}}`)
		case <-r.Context().Done():
		}
	})
	site.Model.Expect(scripted.Say("Meanwhile."), scripted.Say("Done."))
	site.Serve()
	s := site.NewSession()
	s.Prompt("Go.") // Its answer shows that the coordinator does not wait.
	rig.Contains(t, site.Troupe("run", "-m", "own/m", "Go.").Exits(0).Stdout(), "Meanwhile.")
	close(published)
	s.AwaitHistory("user: Go. | Done. | succeeded")
	rig.Equal(t, "pauses", s.Count("budget.paused"), 0)
}

func TestANewSessionWaitsForTheCatalogueWhoseKeysStaySecret(t *testing.T) {
	site := freshSite(t)
	site.Serve("--model", "ollama/unused")
	created := site.Call(http.StatusOK, "POST", "/api/session", rig.Object{
		"model": rig.Object{"providerID": "moonshotai", "id": "kimi-k2"},
	})
	site.Model.Expect(rig.Shell("echo key=$MOONSHOT_API_KEY."), scripted.Say("Done."))
	s := site.Session(created.Get("data.id").Str)
	s.Prompt("Go.")
	s.AwaitHistory("user: Go. | shell completed | Done. | succeeded")
	rig.Contains(t, site.Model.Await(2).Results()[0], "key=.")
}

func TestAServerInOpenAIsPlaceGetsTheProtocolThatItHas(t *testing.T) {
	for _, tc := range []struct {
		model, route string
		guessesWell  bool
	}{
		{"gpt-6", "/v1/responses", true},
		{"qwen3", "/v1/chat/completions", true},
		{"gpt-4o", "/v1/chat/completions", false},
	} {
		site := rig.New(t)
		var missed atomic.Bool
		site.Config = nil
		site.Env["OPENAI_API_KEY"] = "the-key"
		site.Env["OPENAI_BASE_URL"] = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == tc.route {
				sayDone.ServeHTTP(w, r)
				return
			}
			missed.Store(true)
			http.NotFound(w, r)
		}) + "/v1"
		rig.Contains(t, site.Troupe("run", "-m", "openai/"+tc.model, "Go.").Exits(0).Stdout(), "Done.")
		rig.Equal(t, "a wrong route was tried for "+tc.model, missed.Load(), !tc.guessesWell)
	}
}

func TestAnAddressWithNeitherRouteIsQuestioned(t *testing.T) {
	site := rig.New(t)
	site.Config = nil
	site.Env["OPENAI_API_KEY"] = "the-key"
	site.Env["OPENAI_BASE_URL"] = serveHTTP(t, http.NotFound)
	rig.Contains(t, site.Troupe("run", "-m", "openai/gpt-6", "Go.").Exits(1).Stderr(), "Check the base URL")
}

func TestResponsesStaysIfChatCompletionsFailsToo(t *testing.T) {
	site := newSite(t)
	var deployed atomic.Bool
	site.Config = nil
	site.Env["OPENAI_API_KEY"] = "the-key"
	site.Env["OPENAI_BASE_URL"] = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/responses":
			http.Error(w, "This model takes no tools here", http.StatusBadRequest)
		case deployed.Load():
			sayDone.ServeHTTP(w, r)
		default:
			http.NotFound(w, r)
		}
	})
	site.Serve("--model", "openai/gpt-6")
	site.Troupe("run", "Go.").Exits(1)
	deployed.Store(true)
	rig.Contains(t, site.Troupe("run", "Go.").Exits(0).Stdout(), "Done.")
}

func TestOllamasContextIsReadAndKeptTo(t *testing.T) {
	site := rig.New(t)
	var context atomic.Int64
	var loaded, truncated atomic.Bool
	site.Config = nil
	site.Env["OLLAMA_HOST"] = serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/api/generate":
			loaded.Store(true)
		case r.URL.Path == "/api/ps" && loaded.Load():
			fmt.Fprintf(w, `{"models":[{"name":"m:latest","context_length":%d}]}`, context.Load())
		default:
			truncated.CompareAndSwap(false, r.ContentLength/4 > context.Load())
			sayDone.ServeHTTP(w, r)
		}
	})
	context.Store(2048)
	rig.Contains(t, site.Troupe("run", "-m", "ollama/m", "Go.").Exits(1).Stderr(), "2048 tokens", "OLLAMA_CONTEXT_LENGTH")

	context.Store(4096) // Ollama's default.
	rig.Contains(t, site.Troupe("run", "-m", "ollama/m", "Go.").Exits(0).Stdout(), "Done.")

	context.Store(16384)
	for range 3 {
		site.Troupe("run", "-m", "ollama/m", "--continue", strings.Repeat("word ", 5000)).Exits(0)
	}
	rig.Equal(t, "a request was too long", truncated.Load(), false)
}

func TestARefusedKeyIsTracedToItsSource(t *testing.T) {
	site := newSite(t)
	site.Model.Script(func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Status: http.StatusUnauthorized, Body: `{"error":{"message":"Wrong key."}}`}
	})
	site.Env["OWN_KEY"], site.Env["OPENAI_API_KEY"], site.Env["AZURE_API_KEY"] = "own-key", "openai-key", "azure-key"
	for _, tc := range []struct{ provider, apiKey, source string }{
		{"openai", "", "OPENAI_API_KEY"},
		{"azure", "", "AZURE_API_KEY"},
		{"test", "{env:OWN_KEY}", "OWN_KEY"},
		{"test", "literal-key", "providers.test.settings.apiKey"},
	} {
		settings := rig.Object{"baseURL": site.Model.URL}
		if tc.apiKey != "" {
			settings["apiKey"] = tc.apiKey
		}
		site.Config["providers"].(rig.Object)[tc.provider] = rig.Object{"settings": settings}
		rig.Contains(t, site.Troupe("run", "--model", tc.provider+"/m", "Go.").Exits(1).Stderr(),
			`Wrong key. (The API key for the provider "`+tc.provider+`" came from `+tc.source+".)")
	}
}
