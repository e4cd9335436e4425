package actors

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/identity"
)

const handlerPassword = "a password of some length"

func (w *world) serve() *httptest.Server {
	w.t.Helper()
	handler, err := w.Handler(HandlerOptions{Password: handlerPassword, Directory: w.dir})
	must(w.t, err)
	web := httptest.NewServer(handler)
	w.t.Cleanup(web.Close)
	return web
}

func TestAClientDrivesAnEmbeddedHost(t *testing.T) {
	w := start(t, script{"go": calls(shell("echo " + handlerPassword))})
	c, err := client.New(client.Options{URLs: []string{w.serve().URL}, Password: handlerPassword})
	must(t, err)
	defer c.Close(w.ctx)
	turn, err := c.Prompt(w.ctx, w.chat().id, client.Prompt{Text: "go"})
	must(t, err)
	var text, output string
	for e, err := range turn.Events(w.ctx) {
		must(t, err)
		switch e.Kind {
		case client.EventText:
			text += e.Text
		case client.EventResult:
			output += e.Text
		}
	}
	equal(t, text, "done")
	if output == "" || strings.Contains(output, handlerPassword) {
		t.Errorf("the tool's output is %q, want it with the password taken out", output)
	}
}

func TestAHandlerHasNoOpenMode(t *testing.T) {
	w := start(t, nil)
	wantErr(t, errOf(w.Handler(HandlerOptions{})), session.ErrInvalid)
	web := w.serve()
	wantErr(t, errOf(w.Handler(HandlerOptions{Password: "another"})), session.ErrConflict)

	for _, c := range []struct {
		request, password, site string
		want                    int
	}{
		{"GET /healthz", "", "", http.StatusOK},
		{"GET /api/session", "", "", http.StatusUnauthorized},
		{"GET /api/session", "another", "", http.StatusUnauthorized},
		{"GET /api/session", handlerPassword, "", http.StatusOK},
		{"GET /", "", "", http.StatusUnauthorized},
		{"GET /", handlerPassword, "", http.StatusOK},
		{"POST /api/session", handlerPassword, "cross-site", http.StatusForbidden},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request, err := http.NewRequestWithContext(w.ctx, method, web.URL+path, nil)
		must(t, err)
		request.SetBasicAuth("opencode", c.password)
		request.Header.Set("Sec-Fetch-Site", c.site)
		response, err := web.Client().Do(request)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != c.want {
			t.Errorf("%+v: got %d", c, response.StatusCode)
		}
	}
	must(t, w.Close(w.ctx))
	wantErr(t, errOf(w.Handler(HandlerOptions{Password: "late"})), session.ErrUnavailable)
}

// callerRecorder notes who asks for each request.
type callerRecorder struct {
	op.Sessions
	callers *recorder[identity.Kind]
}

func (r callerRecorder) Send(ctx context.Context, e op.Envelope) (op.Reply, error) {
	r.callers.add(e.Caller.Kind)
	return r.Sessions.Send(ctx, e)
}

func TestAnHTTPRequestIsAskedByAClient(t *testing.T) {
	w := start(t, nil)
	id := w.chat().id
	var callers recorder[identity.Kind]
	w.parts.Read = read.New(w.parts.Store, callerRecorder{w.parts.Sessions, &callers}, false)
	c, err := client.New(client.Options{URLs: []string{w.serve().URL}, Password: handlerPassword})
	must(t, err)
	defer c.Close(w.ctx)
	must(t, errOf(c.Messages(w.ctx, id, 1)))
	must(t, errOf(w.Info(w.ctx, id)))
	equal(t, callers.all(), []identity.Kind{identity.Client, identity.Program})
}
