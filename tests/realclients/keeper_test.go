//go:build realclients

package realclients

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// keeper is Troupe or OpenCode, as a server and a command.
type keeper struct {
	*rig.Site
	t       *testing.T
	url     string
	command func(args ...string) *rig.Process
}

// keepers starts both on one checkout and one model, whose latest request it returns too.
func keepers(t *testing.T, script scripted.Script) (troupe, opencode keeper, latest func() string) {
	t.Parallel()
	site := rig.New(t)
	var last atomic.Pointer[scripted.Request]
	model, err := scripted.Serve(func(r *scripted.Request) scripted.Reply {
		last.Store(r)
		return script(r)
	})
	rig.Must(t, err)
	t.Cleanup(model.Close)
	// Both read this. It keeps so little that a compaction leaves the first turn out.
	site.Config, site.Env["OPENCODE_CONFIG_CONTENT"] = nil, fmt.Sprintf(`{
		"model": "test/scripted", "compaction": {"keep": {"tokens": 200}},
		"providers": {"test": {"package": "@opencode/ai/providers/openai-compatible", "settings": {"baseURL": %q, "apiKey": "none"},
			"models": {"scripted": {"limit": {"context": 100000, "output": 4000}, "cost": {"input": 3, "output": 15}}}}}}`, model.URL)

	original := func(args ...string) *rig.Process { return site.Start(site.Command(program(), args...)) }
	server, address := original("serve", "--hostname", "127.0.0.1", "--port", "0"), regexp.MustCompile(`http://127\.0\.0\.1:\d+\b`)
	troupe = keeper{site, t, site.Serve().URL, site.Troupe}
	rig.Until(t, "OpenCode is ready", func() bool { return address.MatchString(server.Stdout()) })
	return troupe, keeper{site, t, address.FindString(server.Stdout()), original}, func() string { return string(last.Load().Body) }
}

func (k keeper) post(path string, body rig.Object) {
	k.t.Helper()
	text, err := json.Marshal(body)
	rig.Must(k.t, err)
	request, err := http.NewRequestWithContext(k.t.Context(), http.MethodPost, k.url+path, strings.NewReader(string(text)))
	rig.Must(k.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("opencode", k.Env["OPENCODE_PASSWORD"])
	response, err := (&http.Client{Timeout: rig.Timeout}).Do(request)
	rig.Must(k.t, err)
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		k.t.Fatalf("POST %s: %s", path, response.Status)
	}
}
