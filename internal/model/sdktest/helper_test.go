//go:build slow

package sdktest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/scripted"
)

const userText = "look\n\n<file name=\"a.json\">\n[1]\n</file>\n\n" +
	`The attached file "a.zip" has the type "application/zip", which cannot be shown.`

var full = scripted.Reply{
	Redacted: true, Reasoning: []string{"h", "m"}, Text: []string{"100% \"b\"\n", "é"},
	Calls: []scripted.Call{{ID: "a", Tool: "read", Arguments: `{"x":1}`}},
}

func serveScript(t *testing.T, script scripted.Script) string {
	t.Helper()
	server, err := scripted.Serve(script)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server.URL
}

func serve(t *testing.T, reply scripted.Reply) string {
	return serveScript(t, func(*scripted.Request) scripted.Reply { return reply })
}

func equal(t *testing.T, got []any, want ...any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// request returns the body that follows a prompt with files and the reply full.
func request(t *testing.T, protocol model.Protocol) []byte {
	t.Helper()
	bodies := make(chan []byte, 2)
	url := serveScript(t, func(r *scripted.Request) scripted.Reply { bodies <- r.Body; return full })
	converse(t, &model.Endpoint{Protocol: protocol, Name: "m", BaseURL: url, MaxOutput: 99})
	<-bodies
	return <-bodies
}

// converse sends e a prompt with files, and then the result of the call in its reply.
func converse(t *testing.T, e *model.Endpoint) {
	t.Helper()
	client := model.NewClient()
	defer client.Close()
	c := client.NewConversation(e)
	c.Add(session.Message{Kind: session.UserMessage, Input: session.Input{Text: "look", Files: []session.File{
		{Name: "a.json", MIME: "application/json", Data: []byte("[1]")},
		{Name: "a.png", MIME: "image/png", Data: []byte("PNG")},
		{Name: "a.pdf", MIME: "application/pdf", Data: []byte("PDF")},
		{Name: "a.zip", MIME: "application/zip", Data: []byte{0}},
	}}})
	prompt := &model.Prompt{System: "s", NoCalls: true, Tools: []model.Tool{
		{Name: "read", Description: "d", Parameters: []byte(`{ "type": "object" }`)}, {Name: "now"},
	}}
	var parts []session.Part
	var last model.Delta
	reply, err := c.Stream(t.Context(), prompt, func(d model.Delta) {
		if d.Kind != last.Kind || d.Ordinal != last.Ordinal {
			parts, last = append(parts, session.Part{Kind: d.Kind}), d
		}
		p := &parts[len(parts)-1]
		p.Text += d.Text
		if d.Native != nil {
			p.Native = d.Native
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	parts = append(parts, session.Part{Kind: session.ToolPart, Call: reply.Calls[0], Result: &session.Result{Output: []string{"out"}}})
	c.Add(session.Message{Kind: session.AssistantMessage, Model: e.Ref, Parts: parts})
	if _, err := c.Stream(t.Context(), prompt, func(model.Delta) {}); err != nil {
		t.Fatal(err)
	}
}

// sent is a request as it has arrived.
type sent struct {
	*http.Request
	body []byte
}

// record serves reply, and keeps the last request. The address has no path.
func record(t *testing.T, reply scripted.Reply) (url string, last func() sent) {
	var kept atomic.Pointer[sent]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scripted.Handler(func(parsed *scripted.Request) scripted.Reply {
			kept.Store(&sent{r, parsed.Body})
			return reply
		}).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() sent { return *kept.Load() }
}

// configured resolves a model of a provider that has only these settings.
func configured(t *testing.T, provider, name string, settings map[string]any) *model.Endpoint {
	t.Helper()
	text, _ := json.Marshal(map[string]any{"providers": map[string]any{provider: map[string]any{"settings": settings}}})
	c, err := config.Load(config.Source{Inline: string(text), Getenv: func(string) string { return "" }})
	if err != nil {
		t.Fatal(err)
	}
	e, err := c.Endpoint(session.ModelRef{Provider: provider, ID: name})
	if err != nil {
		t.Fatal(err)
	}
	return e
}
