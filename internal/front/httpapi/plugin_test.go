package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/client"
	"github.com/troupe/troupe/internal/base/sse"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

// newPluginRig serves a host with the plugin "p". Its model calls the tool that a prompt names.
func newPluginRig(t *testing.T, setup func(context.Context, plugin.Host) error) *rig {
	t.Parallel()
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Use(r.Prompt(), object{}))
		}
		return scripted.Say("done")
	})
	must(t, err)
	t.Cleanup(model.Close)
	r := &rig{T: t, dir: t.TempDir()}
	r.openHost(TestHostOptions{
		DataDir: t.TempDir(), Plugins: []plugin.Plugin{{ID: "p", Setup: setup}},
		Config: fmt.Sprintf(`{"model":"mock/m","providers":{"mock":{"settings":{"baseURL":%q}}},"agents":{"title":{"disabled":true}}}`, model.URL),
	})
	r.web = httptest.NewServer(r.server)
	t.Cleanup(func() {
		r.server.Close()
		r.web.Close()
		must(t, r.closeHost(context.Background()))
	})
	return r
}

// pluginHost returns a rig whose plugin does nothing but hand over its host.
func pluginHost(t *testing.T) (*rig, plugin.Host) {
	hosts := make(chan plugin.Host, 1)
	r := newPluginRig(t, func(_ context.Context, h plugin.Host) error { hosts <- h; return nil })
	r.call(200, "GET /api/plugin", "")
	return r, <-hosts
}

func TestRPCs(t *testing.T) {
	r, h := pluginHost(t)
	fails := func(err error) plugin.Method {
		return plugin.Method{Call: func(context.Context, json.RawMessage) (json.RawMessage, error) { return nil, err }}
	}
	echo := func(_ context.Context, in json.RawMessage) (json.RawMessage, error) { return in, nil }
	dispose, err := h.Serve(plugin.RPC{ID: "acme", Methods: map[string]plugin.Method{
		"any":      {Call: echo},
		"typed":    {Input: []byte(`{"type":"number"}`), Output: []byte(`{"maximum":9}`), Call: echo},
		"declared": fails(&plugin.Error{Type: "sold_out", Message: "None left", Data: []byte(`[1]`)}),
		"broken":   fails(errors.New("a secret")),
		"panics":   {},
	}})
	must(t, err)
	equal(r, "no input", r.call(200, "POST /api/rpc/acme/any", "{}").text, "{}")
	equal(r, "output", r.call(200, "POST /api/rpc/acme/typed", `{"input":5}`).text, `{"output":5}`)
	equal(r, "declared", r.call(400, "POST /api/rpc/acme/declared", "{}").text, `{"_tag":"RpcError","message":"None left","type":"sold_out","data":[1]}`)
	refused := func(status int, tag, method, body, want string) {
		t.Helper()
		e := r.refused(status, tag, "", "POST /api/rpc/acme/"+method, body)
		equal(r, method, []any{e.Type, strings.Contains(e.Message, "secret")}, []any{want, false})
	}
	refused(400, protocol.TagRPC, "other", "{}", "rpc.method_not_found")
	refused(400, protocol.TagRPC, "typed", `{"input":"5"}`, "rpc.invalid_input")
	refused(500, protocol.TagRPCInternal, "typed", `{"input":10}`, "rpc.invalid_output")
	refused(500, protocol.TagRPCInternal, "broken", "{}", "rpc.internal")
	refused(500, protocol.TagRPCInternal, "panics", "{}", "rpc.internal")
	if _, err := h.Serve(plugin.RPC{ID: "acme"}); err == nil {
		t.Error("an id was served twice")
	}
	equal(r, "features", get[[]protocol.Plugin](r, "/api/plugin")[0].Features, protocol.PluginFeatures{Server: true, RPC: true})
	dispose()
	refused(400, protocol.TagRPC, "any", "{}", "rpc.unavailable")
}

func TestAPluginsNewsReachSubscribers(t *testing.T) {
	r, h := pluginHost(t)
	events := r.subscribe("")
	wantData := func(kind, want string) {
		t.Helper()
		e := events.last(kind).event()
		equal(r, "location", e.Location.Directory, r.dir)
		if !strings.Contains(string(e.Data), want) {
			t.Errorf("%s has %s, which lacks %s", kind, e.Data, want)
		}
	}
	_, err := h.Serve(plugin.RPC{ID: "acme"})
	must(t, errors.Join(err, h.Emit("acme", "sold", []byte("{\n\"n\": 1}"))))
	wantData("rpc.acme.sold", `{"n":1}`)
	if h.Emit("theirs", "sold", []byte("{}")) == nil || h.Emit("acme", "sold", []byte("1")) == nil {
		t.Error("an unfit event was sent")
	}
	h.Register(plugin.Hook{Name: "session.experimental.idle"})
	wantData(protocol.EventToast, "session.experimental.idle")

	h.Register(plugin.On(func(_ context.Context, e *plugin.Tools) error {
		e.ByName["slow"] = plugin.Tool{Execute: func(_ context.Context, call plugin.ToolCall) (plugin.ToolResult, error) {
			call.Progress([]byte(`{"done":0.5}`))
			return plugin.ToolResult{}, nil
		}}
		return nil
	}))
	r.turn(r.create("{}"), "slow")
	wantData(protocol.EventToolProgress, `"metadata":{"done":0.5}`)

	h.Fail(errors.New("it has died"))
	wantData(protocol.EventPlugins, "{}")
	listed := get[[]protocol.Plugin](r, "/api/plugin")[0]
	equal(r, "the plugin", listed, protocol.Plugin{
		ID: "p", Source: protocol.PluginSource{Type: "sdk"}, Features: protocol.PluginFeatures{Server: true},
		State: protocol.PluginState{Status: "failed", Error: "it has died", Ref: listed.State.Ref},
	})
}

func askAPI(ctx context.Context, h plugin.Host, method, path, body string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://host.invalid"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	return h.API().RoundTrip(req)
}

func TestASetupCanListWhatItHasJustAdded(t *testing.T) {
	listed := make(chan []byte, 1)
	r := newPluginRig(t, func(ctx context.Context, h plugin.Host) error {
		h.Register(plugin.On(func(_ context.Context, e *plugin.Commands) error {
			e.ByName["mine"] = plugin.Command{Execute: func(context.Context, plugin.Input) error { return nil }}
			return nil
		}))
		resp, err := askAPI(ctx, h, http.MethodGet, "/api/command", "")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		text, err := io.ReadAll(resp.Body)
		listed <- text
		return err
	})
	outside := r.call(200, "GET /api/command", "", "X-Opencode-Directory", t.TempDir()).text
	equal(r, "the plugin's own list", string(<-listed), outside)
	equal(r, "has the command", strings.Contains(outside, `"mine"`), true)
}

func TestAPluginsEventStreamEndsWithIt(t *testing.T) {
	r, h := pluginHost(t)
	resp, err := askAPI(t.Context(), h, http.MethodGet, "/api/event", "")
	must(t, err)
	defer resp.Body.Close()
	events := listener{r, sse.NewReader(resp.Body, 1<<20)}
	events.until(protocol.EventConnected)
	created, err := askAPI(t.Context(), h, http.MethodPost, "/api/session", `{"title":"Its own"}`)
	must(t, err)
	must(t, created.Body.Close())
	equal(r, "the event", strings.Contains(events.last(protocol.EventCreated).Text, "Its own"), true)
	h.Fail(errors.New("it has died"))
	_, err = io.ReadAll(resp.Body)
	equal(r, "the end", err == nil || errors.Is(err, context.Canceled), true)
}

func TestAClientFollowsWhatAPluginsCommandAdmits(t *testing.T) {
	r, h := pluginHost(t)
	h.Register(plugin.On(func(_ context.Context, e *plugin.Commands) error {
		e.ByName["maybe"] = plugin.Command{Execute: func(ctx context.Context, in plugin.Input) (err error) {
			in.ID = ""
			if in.Text != "" {
				_, err = h.Prompt(ctx, in)
			}
			return err
		}}
		return nil
	}))
	c, err := client.New(client.Options{URLs: []string{r.web.URL}, Password: password})
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	defer cancel()
	defer c.Close(ctx)
	for text, want := range map[string]string{"": "", "none": "done"} {
		turn, err := c.Command(ctx, r.create("{}"), "maybe", client.Prompt{Text: text})
		must(t, err)
		var said strings.Builder
		for e, err := range turn.Events(ctx) {
			must(t, err)
			if e.Kind == client.EventText {
				said.WriteString(e.Text)
			}
		}
		equal(r, "what was said", said.String(), want)
	}
}
