package actors

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/internal/agent/hooks"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

func TestAContextHookThatChangesNothingLeavesTheRequestAlone(t *testing.T) {
	for _, provider := range []string{"anthropic", "openai", "mock"} {
		t.Run(provider, func(t *testing.T) {
			thinking := scripted.Reply{Redacted: true, Reasoning: []string{"hm"}, Text: []string{"well"}, Calls: []scripted.Call{effect("a"), use("none")}}
			w, host := startPlugin(t, script{"go": {thinking}}, func(w *world) {
				w.options.Config = `{"model":"` + provider + `/m","agents":{"title":{"disabled":true}},
					"providers":{"` + provider + `":{"settings":{"apiKey":"k","baseURL":"` + w.modelURL + `"}}}}`
			})
			c := w.chat()
			must(t, errOf(c.send(Prompt{Text: "look", Files: []session.File{{URI: "data:,words", Name: "a.txt"}}})))
			c.wait().turn("go")
			c.fork("").turn("again")
			plain := string(w.lastRequest().Body)
			host().Register(plugin.On(func(_ context.Context, e *plugin.SessionContext) error {
				text, _ := json.Marshal(e) // As a script gets it, and gives it back.
				*e = plugin.SessionContext{}
				return json.Unmarshal(text, e)
			}))
			c.fork("").turn("again")
			equal(t, gjson.ParseBytes(w.lastRequest().Body).Value(), gjson.Parse(plain).Value())
		})
	}
}

func TestTheContextHookChangesOneRequest(t *testing.T) {
	w, host := startPlugin(t, script{"go": calls(effect("a"), effect("b"))})
	c := w.chat().turn("go")
	dispose := host().Register(on(func(e *plugin.SessionContext) {
		e.System, e.Tools = hooks.TextParts("Be", "brief."), map[string]plugin.ToolSchema{"read": e.Tools["read"]}
		e.Options["topP"], e.Options["maxTokens"] = []byte("0.5"), []byte("77")
		results := e.Messages[2].Content
		results[0].Result.Value, results[1].ID = "changed", "lost"
		e.Messages = append(e.Messages, plugin.Message{Role: "user", Content: hooks.TextParts("added")})
	}))
	c.turn("more")
	r := w.lastRequest()
	w.wantContext("go", "", "changed", "The call has no result. It may not have run.", "done", "more", "added")
	equal(t, r.Messages[0].Text, "Be\n\nbrief.")
	equal(t, r.Tools, []string{"read"})
	equal(t, gjson.GetBytes(r.Body, "[top_p,max_tokens]").Raw, "[0.5,77]")

	dispose()
	dispose()
	c.turn("last")
	w.wantContext("go", "", "did a", "did b", "done", "more", "done", "last")
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestTheHooksOnARequestsWay(t *testing.T) {
	elsewhere := on(func(e *plugin.ModelRequest) { e.Headers["X-Way"] = "elsewhere" })
	elsewhere.Provider = "another"
	here := on(func(e *plugin.ModelRequest) { e.BaseURL, e.Headers["X-Way"] = "http://model.invalid/v1", e.Kind })
	here.Provider = "mock"
	wrap := func(word string, next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			r.Header.Add("X-Way", word)
			return next.RoundTrip(r)
		})
	}
	w, host := startPlugin(t, nil, withHooks(here, elsewhere,
		on(func(e *plugin.ModelClient) { e.Transport = wrap("model", e.Transport) }),
		on(func(e *plugin.ProviderClient) { e.Transport = wrap("provider", e.Transport) }),
		plugin.On(func(_ context.Context, e *plugin.HTTPResponse) error {
			defer e.Response.Body.Close()
			body, err := io.ReadAll(e.Response.Body)
			e.Response.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), "done", "changed")))
			return err
		})))
	target, err := url.Parse(w.modelURL)
	must(t, err)
	host().Register(on(func(e *plugin.HTTPRequest) {
		e.HTTP.Header.Add("X-Way", e.HTTP.URL.Host)
		e.HTTP.URL.Host = target.Host
	}))
	equal(t, w.chat().turn("hi").transcript()[1], "assistant: changed")
	equal(t, w.lastRequest().Header["X-Way"], []string{"primary", "model.invalid", "model", "provider"})
}

func TestAPluginsClientThatPanicsFailsOnlyTheRequest(t *testing.T) {
	w := start(t, nil, configured(`"retry":{"attempts":1}`), withHooks(on(func(e *plugin.ModelClient) {
		e.Transport = roundTripper(func(*http.Request) (*http.Response, error) { panic("no") })
	})))
	equal(t, w.chat().turn("hi").transcript()[2], "idle: failed !"+model.FailureTransport)
}

func TestAPluginCanWriteTheTitleAndTheSummary(t *testing.T) {
	w := start(t, nil, withAgents(`"title":{}`, ""), withHooks(
		on(func(e *plugin.SessionTitle) { e.Result = "By " + e.Kind }),
		on(func(e *plugin.SessionCompaction) { e.Result = &plugin.Summary{Summary: "By " + e.Kind} })))
	c := w.chat().turn("hi")
	w.eventually("a title", func() bool { return c.title() == "By title" })
	c.order(compact)
	equal(t, only[session.CompactionEnded](c.log())[0].Summary, "By compaction")
	equal(t, len(w.requests.all()), 1)
}

func TestTitlesAndSummariesPassTheRequestHooks(t *testing.T) {
	w := start(t, nil, withAgents(`"title":{}`, ""), withHooks(
		on(func(e *plugin.SessionCompaction) { e.System = hooks.TextParts("Sum up.") }),
		on(func(e *plugin.HTTPRequest) { e.HTTP.Header.Set("X-Kind", e.Kind+" "+e.Agent) })))
	c := w.chat().turn("hi")
	w.eventually("a title", func() bool { return c.title() != "" })
	c.order(compact)
	var kinds []string
	for _, r := range w.requests.all() {
		kinds = append(kinds, r.Header.Get("X-Kind"))
	}
	equal(t, slices.Sorted(slices.Values(kinds)), []string{"compaction compaction", "primary build", "title title"})
	equal(t, w.lastRequest().Messages[0].Text, "Sum up.")
}

func TestAPluginCanTurnAutomaticCompactionOff(t *testing.T) {
	w := startWith(t, summaries(script{"big": {overflow}}), withHooks(on(func(e *plugin.Settings) { e.NoAutoCompaction = true })))
	c := w.chat().turn("hi").turn("big")
	equal(t, c.status().Info.Outcome, session.Failed)
	equal(t, c.count(session.CompactionMessage), 0)
}

func TestTheRetryHookOverridesThePolicy(t *testing.T) {
	var seen recorder[plugin.RetryDecision]
	w := start(t, script{"passing": overloaded, "lasting": {{Status: http.StatusBadRequest}}},
		withHooks(on(func(e *plugin.SessionRetry) {
			seen.add(e.Decision)
			e.Decision = plugin.RetryDecision{Retry: e.Error.Status == http.StatusBadRequest, Delay: 1234}
		})))
	equal(t, w.chat().turn("passing").status().Info.Outcome, session.Failed)
	c := w.chat().prompt("lasting")
	w.elapse(1234*time.Millisecond, "the retries to run out", func() bool { return c.status().State == session.Idle })
	retries := only[session.RetryScheduled](c.log())
	equal(t, retries[len(retries)-1].Attempt, 100)
	for _, e := range c.log() {
		if retry, ok := e.Data.(session.RetryScheduled); ok {
			equal(t, retry.At-e.Time, 1234)
		}
	}
	equal(t, seen.all()[:2], []plugin.RetryDecision{{Retry: true, Delay: 500}, {}})
}
