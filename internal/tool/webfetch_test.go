package tool

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/tool/permission"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func servePage(t *testing.T, contentType, body string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body)
	})
}

func TestWebfetchFormats(t *testing.T) {
	f := newFixture(t, nil)
	const page = `<title>T</title><h1>Hi</h1><script>x()</script>
		<p>A   <a href="b">link</a> &amp; more</p><table><tr><th>k<th>v<tr><td colspan=9999>1<td>2</table><pre> x
  y</pre>`
	url := servePage(t, "text/html", page) + "/docs/a"
	f.returns(webfetch(), input{"url": url}, "# Hi\n\nA [link]("+strings.TrimSuffix(url, "a")+"b) & more\n\n| k | v |\n|---|---|\n| 1 | 2 |\n\n```\n x\n  y\n```")
	f.returns(webfetch(), input{"url": url, "format": "text"}, "Hi\nA link & more\nk\tv\n1\t2\n x\n  y")
	f.returns(webfetch(), input{"url": url, "format": "html"}, page)
	f.fails(webfetch(), input{"url": url, "format": "pdf"}, "format: enum: pdf does not equal any of: [text markdown html]")

	for _, tc := range []struct{ contentType, body, want string }{
		{"application/json", `{"a": "<b>é</b>"}`, `{"a": "<b>é</b>"}`},
		{"text/plain; charset=iso-8859-1", "caf\xe9", "café"},
		{"text/html", `<meta charset="shift_jis"><p>` + "\x93\xfa\x96\x7b", "日本"},
		{"text/html", strings.Repeat(" ", 2000) + "<p>café", "café"},
		{"text/html", `<meta charset="windows-1252"><p>` + "caf\xe9", "café"},
		{"text/plain", `<meta charset="windows-1252">é`, `<meta charset="windows-1252">é`},
		{"text/html", "<p>caf\xe9", "caf\uFFFD"},
		{"text/plain", "\xff\xfeh\x00i\x00", "hi"},
		{"", "<html><b>x</b>", "**x**"},
		{"text/plain", "", "The response has no text."},
		{"text/html", strings.Repeat("<blockquote>", maxPageDepth) + "deep", "deep"},
		{"text/html", strings.Repeat("<i></i>", maxPageNodes) + "<b>many</b>", "many"},
		{"text/html", "<table><tr>" + strings.Repeat("<td>", maxColumns+1) + "wide", "wide"},
	} {
		f.returns(webfetch(), input{"url": servePage(t, tc.contentType, tc.body)}, tc.want)
	}
	f.fails(webfetch(), input{"url": servePage(t, "image/avif", "\x00\x00\x00 ftypavif")}, `"image/avif", which is not text`)
	f.fails(webfetch(), input{"url": servePage(t, "application/zip", "PK\x00")}, "not text")
}

func TestWebfetchObeysTheSandbox(t *testing.T) {
	f := newFixture(t, nil)
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a server that is not listed was reached") })
	listed := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, other, http.StatusFound)
		}
		_, _ = io.WriteString(w, "listed")
	})
	f.Sandbox = &policy.Policy{Level: policy.Workspace, Network: []string{"*", strings.TrimPrefix(listed, "http://")}}
	f.returns(webfetch(), input{"url": listed}, "listed")
	f.fails(webfetch(), input{"url": other}, strings.TrimPrefix(other, "http://")+`". To allow it, add it to sandbox.network`)
	f.returns(webfetch(), input{"url": listed + "/away"}, `The server redirects to "`+other+`", which is another host or needs its own permission. `+
		"That was not fetched; call webfetch with it if you want it.")
}

func TestWebfetchRedirects(t *testing.T) {
	f := newFixture(t, nil)
	var reached, loops atomic.Int32
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Add(1) })
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/loop" {
			loops.Add(1)
		}
		switch to := map[string]string{"/near": "/end", "/far": "/away", "/away": other + "/x", "/loop": "/loop"}[r.URL.Path]; {
		case to != "":
			http.Redirect(w, r, to, http.StatusFound)
		case r.URL.Path == "/end":
			_, _ = io.WriteString(w, "end")
		default:
			http.Error(w, "no such page", http.StatusNotFound)
		}
	})
	f.returns(webfetch(), input{"url": url + "/near"}, "end")
	if text, _ := f.ok(webfetch(), input{"url": url + "/far"}); !strings.Contains(text, other+"/x") || reached.Load() != 0 {
		t.Errorf("got %q, and the other server got %d requests", text, reached.Load())
	}
	f.fails(webfetch(), input{"url": url + "/loop"}, "more than 10 redirects")
	if loops.Load() != maxRedirects+1 {
		t.Errorf("made %d requests", loops.Load())
	}
	f.fails(webfetch(), input{"url": url + "/gone"}, "404 Not Found.\nno such page")

	for rule, followed := range map[string]bool{"deny webfetch */end": false, "ask webfetch */end": false, "ask webfetch *": true} {
		f.rules(rule)
		if text, _ := f.ok(webfetch(), input{"url": url + "/near"}); (text == "end") != followed {
			t.Errorf("with %q: got %q", rule, text)
		}
	}
}

func TestWebfetchIsBounded(t *testing.T) {
	f := newFixture(t, nil)
	endless := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		for err := error(nil); err == nil; err = z.Flush() {
			_, _ = io.WriteString(z, strings.Repeat("日", 1<<15))
		}
	})
	r, err := f.call(t.Context(), webfetch(), input{"url": endless})
	f.must(err)
	if text := r.Output[0]; !strings.HasPrefix(text, "[Only the first 5 MiB were read.]\n日") || len(text) > maxFetchBytes+100 {
		t.Errorf("got %d bytes: %.60q", len(text), text)
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stalled := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		if r.URL.Path == "/cancel" {
			cancel()
		}
		<-r.Context().Done()
	})
	f.fails(webfetch(), input{"url": stalled, "timeout": 0.05}, "did not finish within 50ms")
	if _, err := f.call(ctx, webfetch(), input{"url": stalled + "/cancel"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got error %v", err)
	}
}

// These calls are only planned, so nothing is sent.
func TestWebfetchPlan(t *testing.T) {
	f := newFixture(t, nil)
	for _, url := range []string{"", "a.invalid", "file:///a", "http://", "http://a:b@a.invalid", "http://a.invalid/" + strings.Repeat("a", maxURL)} {
		if _, err := f.plan(webfetch(), input{"url": url}); err == nil {
			t.Errorf("%.40q was accepted", url)
		}
	}
	rules := append(permission.Defaults(), session.Rule{Action: "webfetch", Resource: "https://a.invalid/private/*", Effect: session.Deny})
	for url, want := range map[string]session.Effect{
		"HTTPS://A.invalid:443/private/x":   session.Deny,
		"https://a.invalid./x/../private/x": session.Deny,
		"https://a.invalid/%70rivate/x":     session.Deny,
		"https://a.invalid/public":          session.Allow,
	} {
		plan, err := f.plan(webfetch(), input{"url": url})
		f.must(err)
		if got, _ := permission.Evaluate(rules, nil, plan.Access[0]); got != want {
			t.Errorf("%s: got %s", url, got)
		}
	}
}
