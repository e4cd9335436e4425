//go:build realclients

package realclients

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// pluginHost is Troupe or OpenCode, with the plugins of testdata.
type pluginHost struct {
	keeper
	mu       sync.Mutex
	requests []*scripted.Request
}

func newPluginHost(t *testing.T, name string) *pluginHost {
	site := rig.New(t)
	h := &pluginHost{keeper: keeper{Site: site, t: t}}
	model, err := scripted.Serve(h.reply)
	rig.Must(t, err)
	t.Cleanup(model.Close)
	dir := filepath.Join(site.Home, "plugins")
	rig.Must(t, os.CopyFS(dir, os.DirFS("testdata/plugins")))
	site.Config, site.Env["OPENCODE_CONFIG_CONTENT"] = nil, fmt.Sprintf(`{
		"model": "test/scripted", "compaction": {"keep": {"tokens": 1}},
		"plugins": ["%[2]s/badsetup", {"package": "%[2]s/hooks", "options": {"word": "this"}}, "%[2]s/badtransform", "file://%[2]s/offers"],
		"providers": {"test": {"package": "@opencode/ai/providers/openai-compatible", "settings": {"baseURL": %[1]q, "apiKey": "none"},
			"models": {"scripted": {"limit": {"context": 100000, "output": 4000}}}}}}`, model.URL, dir)
	if name == "Troupe" {
		h.url = site.Serve().URL
		return h
	}
	server, address := site.Start(site.Command(program(), "serve", "--hostname", "127.0.0.1", "--port", "0")), regexp.MustCompile(`http://127\.0\.0\.1:\d+\b`)
	rig.Until(t, "OpenCode is ready", func() bool { return address.MatchString(server.Stdout()) })
	h.url = address.FindString(server.Stdout())
	return h
}

func (h *pluginHost) reply(r *scripted.Request) scripted.Reply {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, r)
	shell := func(command string) scripted.Call { return scripted.Use("shell", rig.Object{"command": command}) }
	switch {
	case len(h.requests) == 1:
		return rig.Refuse("Only a hook would try again.")
	case len(h.requests) == 2:
		return scripted.Run(shell("echo asked"), shell("echo blocked"), shell("echo denied"),
			scripted.Use("math_double", rig.Object{"n": 21}), scripted.Use("boom", rig.Object{}))
	case strings.Contains(r.Messages[0].Text, "You rhyme."):
		return scripted.Say("A rhyme.")
	}
	return scripted.Say("A quiet answer.")
}

func (h *pluginHost) request(n int) *scripted.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	if n > len(h.requests) {
		h.t.Fatalf("the model got only %d requests", len(h.requests))
	}
	return h.requests[n-1]
}

// ask returns the answer as {"status":…,"body":…}.
func (h *pluginHost) ask(method, path, body string) gjson.Result {
	h.t.Helper()
	request, err := http.NewRequestWithContext(h.t.Context(), method, h.url+path, strings.NewReader(body))
	rig.Must(h.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("opencode", h.Env["OPENCODE_PASSWORD"])
	response, err := (&http.Client{Timeout: rig.Timeout}).Do(request)
	rig.Must(h.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	rig.Must(h.t, err)
	return gjson.Parse(fmt.Sprintf(`{"status":%d,"body":%s}`, response.StatusCode, bytes.TrimSpace(text)))
}

// play takes the host through one story, and returns all that the plugins did to it.
func (h *pluginHost) play() rig.Object {
	got := rig.Object{}
	note := func(name string, value gjson.Result) { got[name] = value.Value() }
	const one = "/api/session/" + movedSession
	h.post("/api/session", rig.Object{"id": movedSession, "location": rig.Object{"directory": h.Dir}})
	// OpenCode can come to a transform, and so to its failure, after a first prompt.
	rig.Until(h.t, "the plugins have loaded", func() bool {
		h.ask("GET", "/api/command", "")
		return h.ask("GET", "/api/plugin", "").Get(`body.data.#(id=="badtransform").state.status`).Str == "failed"
	})
	h.do("prompt", rig.Object{"text": "Work."})
	h.do("command", rig.Object{"name": "greet", "text": "me"})

	first, results := h.request(1), h.request(3).Results()
	got["request"] = []any{
		first.Prompt(), bytes.Contains(first.Body, []byte("Obey this.")), first.Header.Get("X-For-Test"), first.Header.Get("X-For-Other"), first.Header.Get("X-Path"),
		slices.Contains(first.Tools, "glob"), slices.Contains(first.Tools, "grep"),
	}
	note("body", gjson.GetBytes(first.Body, `[temperature,user,tools.#(function.name=="read").function.description,tools.#(function.name=="math_double").function.parameters.required]`))
	// Each host has its own words around an error.
	for i, result := range results {
		got[fmt.Sprint("result ", i)] = regexp.MustCompile(`^Replaced\.$|^\{"n".*|A hook \w+ it\.|It went bang\.`).FindString(result)
	}
	history := h.ask("GET", one+"/context", "").Get("body.data")
	note("prompts", history.Get(`#(type=="user")#.text`))
	note("calls", history.Get(`#.content.#(type=="tool")#.state.status|@flatten`))
	note("metadata", history.Get(`#.content.#(name=="math_double").state.metadata.exact`))
	note("answers", history.Get(`#.content.#(type=="text")#.text|@flatten`))
	rig.Until(h.t, "the session has the hook's title", func() bool { return h.ask("GET", one, "").Get("body.data.title").Str == "A plugin's title" })
	h.do("compact", rig.Object{})
	note("summary", h.ask("GET", one+"/context", "").Get(`body.data.#(type=="compaction").summary`))

	for _, input := range []string{"4", "1", "3", "5", "7", `"x"`} {
		note("half of "+input, h.ask("POST", "/api/rpc/offers/half", `{"input":{"n":`+input+`}}`).Get(`[status,body.output,body._tag,body.type,body.data]`))
	}
	for _, method := range []string{"offers/absent", "bad/call"} {
		note(method, h.ask("POST", "/api/rpc/"+method, `{"input":{}}`).Get(`[status,body.type]`))
	}
	note("tour", h.ask("POST", "/api/rpc/offers/tour", `{"input":{}}`).Get("body"))
	note("seen", h.ask("POST", "/api/rpc/hooks/seen", `{"input":{}}`).Get("body"))
	note("agents", h.ask("GET", "/api/agent", "").Get(`[body.data.#(id=="explore")#,body.data.#(id=="poet").[name,description,mode,hidden,steps]]`))
	plugins := h.ask("GET", "/api/plugin", "").Get(`body.data.#(source.type=="local")#`)
	for _, p := range plugins.Array() {
		note("plugin "+p.Get("id").Str, p.Get("[features.server,state.status]"))
	}
	rig.Contains(h.t, plugins.Raw, "The setup failed.", "Plugin disabled after command.transform failed. Check server logs for details.")
	return got
}

func TestPluginsDoTheSameOnOpenCodeAndTroupe(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/plugins/story.json")
	rig.Must(t, err)
	var want rig.Object
	rig.Must(t, json.Unmarshal(text, &want))
	for _, name := range []string{"OpenCode", "Troupe"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := newPluginHost(t, name).play()
			if diff := cmp.Diff(want, got); diff != "" {
				text, _ := json.Marshal(got)
				t.Errorf("-story.json +%s:\n%s\n%s", name, diff, text)
			}
		})
	}
}
