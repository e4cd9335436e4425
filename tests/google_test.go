package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestGeminiNeedsOnlyItsKey(t *testing.T) {
	t.Parallel()
	const key = "a-key-for-gemini"
	site := rig.New(t)
	site.Config = rig.Object{"model": "google/gemini-3-pro"}
	site.Env["GEMINI_API_KEY"] = key
	site.Env["GOOGLE_GEMINI_BASE_URL"] = site.Model.URL
	call := rig.Shell("echo key=$GEMINI_API_KEY.")
	call.Reasoning = []string{"Hm."}
	site.Model.Expect(call, scripted.Say("Done."), scripted.Say("Again."))
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("Go.")
	second := site.Model.Await(2)
	rig.Equal(t, "the key", second.Header.Get("X-Goog-Api-Key"), key)
	rig.Contains(t, second.Results()[0], "key=.")
	s.Await("idle")

	// The model refuses a wrong signature, but not the stand-in for a lost one.
	host.Stop()
	site.Serve()
	s.Prompt("More.")
	body := string(site.Model.Await(3).Body)
	rig.Equal(t, "signatures after a restart", strings.Count(body, `"thoughtSignature"`), 2)
	rig.Equal(t, "stand-ins", strings.Count(body, "skip_thought"), 0)
}

func TestVertexSignsInOnceAModelIsCalled(t *testing.T) {
	t.Parallel()
	const refreshToken, token = "a-token-that-refreshes", "a-token-that-expires"
	var grants atomic.Int32
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		grants.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
	}))
	defer tokens.Close()
	site := rig.New(t)
	site.UseSingleNode("each node signs in for itself")
	site.Write("key.json", fmt.Sprintf(`{"type":"authorized_user","client_id":"id","client_secret":"secret",`+
		`"refresh_token":%q,"token_uri":%q,"quota_project_id":"p"}`, refreshToken, tokens.URL))
	site.Write("copy.json", site.Read("key.json")) // The sandbox hides only the original.
	site.Env["GOOGLE_APPLICATION_CREDENTIALS"] = filepath.Join(site.Dir, "key.json")
	site.Env["GOOGLE_VERTEX_BASE_URL"] = site.Model.URL
	site.Serve()
	site.Call(http.StatusOK, http.MethodGet, "/api/model", nil)
	rig.Equal(t, "tokens before a call", grants.Load(), 0)

	for i, name := range []string{"gemini-3-pro", "claude-sonnet-4-6@default", "openai/gpt-oss-120b-maas"} {
		site.Model.Expect(rig.Shell("echo file=$GOOGLE_APPLICATION_CREDENTIALS.; cat copy.json"), rig.Refuse("Not with "+token))
		run := site.Troupe("run", "--model", "google-vertex/"+name, "Go.").Exits(1)
		rig.Contains(t, run.Stderr(), "Not with [redacted]")
		second := site.Model.Await(2*i + 2)
		rig.Equal(t, "the request", second.Model+" "+second.Header.Get("Authorization"), name+" Bearer "+token)
		rig.Contains(t, second.Results()[0], "file=.", `"refresh_token":"[redacted]"`)
	}
	rig.Equal(t, "tokens", grants.Load(), 1)
}
