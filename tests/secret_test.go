package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

// A tool reads every secret from a file, and the provider, the relay, the collector
// and the webhook's receiver each refuse with the credentials that they were sent.
func TestNoSecretReachesALogATraceOrAReply(t *testing.T) {
	site := newSite(t)
	receiver := site.NewReceiver()
	receiver.Down.Store(true)
	collector, relay := rig.NewSink(t), rig.NewSink(t)
	relay.Down.Store(true)
	// A collector's 503 would be retried in silence.
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if response, err := http.Post(collector.URL, "", r.Body); err == nil {
			response.Body.Close()
		}
		http.Error(w, "bad token "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	t.Cleanup(refuser.Close)
	const key, token, urlToken = "provider-key-0123456789", "collector-token-0123456789", "token-in-the-webhook-url"
	site.Config["providers"].(rig.Object)["test"].(rig.Object)["settings"].(rig.Object)["apiKey"] = key
	site.Env["TROUPE_RELAY_TOKEN"], site.Env["TROUPE_CLUSTER_SECRET"] = "relay-token-0123456789", "cluster-secret-0123456789"
	site.Env["OTEL_EXPORTER_OTLP_ENDPOINT"], site.Env["OTEL_BSP_SCHEDULE_DELAY"] = refuser.URL, "20"
	site.Env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Bearer%20" + token
	site.Model.Expect(rig.Shell("tee copy < secrets; env"), rig.Refuse("bad key "+key))
	host := site.Serve("--log-level=debug", "--access-log", "--webhook", receiver.URL+"/"+urlToken, "--relay", relay.URL)
	secrets := []string{
		key, token, site.Env["OPENCODE_PASSWORD"], site.Env["TROUPE_RELAY_TOKEN"], site.Env["TROUPE_CLUSTER_SECRET"],
		strings.TrimPrefix(rig.WebhookSecret, "whsec_"),
	}
	site.Write("secrets", strings.Join(secrets, "\n"))
	s := site.NewSession()
	s.Prompt("Look.")
	s.AwaitHistory("user: Look. | shell completed | failed")
	site.Call(http.StatusNotFound, "GET", "/"+strings.Join(secrets, "/")+"?key="+key, nil)
	rig.Until(t, "every peer has refused", func() bool {
		return strings.Contains(host.Stderr(), "bad token") && strings.Contains(host.Stderr(), "webhook was not delivered") &&
			len(relay.Posts()) > 0 && len(spansIn(t, collector)) >= 4
	})

	shown := map[string]string{
		"the journal": fmt.Sprint(s.Journal()), "the model's request": site.Model.Await(2).Results()[0],
		"the traces": fmt.Sprint(spansIn(t, collector)), "a webhook": string(receiver.Posts()[0].Body),
	}
	rig.Equal(t, "every secret was read", strings.Count(shown["the model's request"], "[redacted]") >= len(secrets), true)
	paths := []string{"/metrics", "/debug/pprof/cmdline", "/debug/pprof/goroutine?debug=2"}
	for path, route := range gjson.Parse(site.Text("/openapi.json")).Get("paths").Map() {
		path = strings.ReplaceAll(path, "{sessionID}", s.ID)
		get := route.Get("get")
		if get.Exists() && !strings.Contains(path, "{") && get.Get("responses.200.content.application/json").Exists() {
			paths = append(paths, path)
		}
	}
	rig.Equal(t, "the config is among the routes", slices.Contains(paths, "/api/config"), true)
	for _, path := range paths {
		shown[path] = site.Text(path)
	}
	host.Stop()
	shown["the log"] = host.Stdout() + host.Stderr()
	for where, text := range shown {
		for _, secret := range append(secrets, urlToken) {
			if at := strings.Index(text, secret); at >= 0 {
				t.Errorf("%s holds a secret: %s", where, text[max(0, at-200):at+len(secret)])
			}
		}
	}
}
