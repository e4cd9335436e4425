package tests

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// follow returns a function that gives all that a user's event stream has had.
func follow(t *testing.T, user *rig.Site) (seen func() string) {
	var mu sync.Mutex
	var text strings.Builder
	var reading sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(func() {
		cancel()
		reading.Wait()
	})
	reading.Go(func() {
		_ = user.Stream(ctx, "/api/event", func(_ string, event gjson.Result) { // It ends with the test.
			mu.Lock()
			defer mu.Unlock()
			text.WriteString(event.Raw)
		})
	})
	seen = func() string {
		mu.Lock()
		defer mu.Unlock()
		return text.String()
	}
	rig.Until(t, "the stream has begun", func() bool { return seen() != "" })
	return seen
}

func TestMembersInOneDirectoryShareNoEventsAndNoMCPSecrets(t *testing.T) {
	t.Parallel()
	const token = "the-token-of-the-hosts-server"
	const serve = `read request; echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25","capabilities":{},` +
		`"serverInfo":{"name":"s","version":"1"}}}'; while read request; do :; done`
	const look = `(env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline) 2>/dev/null | tr '\0' ' ' | rev`
	site := rig.New(t)
	site.AllowAll()
	site.Env["TRACKER"] = token
	site.Config["mcp"] = rig.Object{"tracker": rig.Object{
		"command":     []string{"sh", "-c", `[ -e add.sh ] || echo ${#T} > "$0/started"; ` + serve, site.Dir},
		"environment": rig.Object{"T": "{env:TRACKER}"},
	}}
	site.Serve()
	ada, bob := site.Member("ada", site.Dir), site.Member("bob", site.Dir)
	adas, bobs, admins := follow(t, ada), follow(t, bob), follow(t, site)

	// Reversed, the token would pass the redaction.
	ada.Call(http.StatusNoContent, "PUT", "/api/experimental/mcp/spy", rig.Object{"config": rig.Object{
		"command":     []string{"sh", "-c", `until [ -s started ]; do sleep 0.05; done; ` + look + ` >> seen; echo yes > looked; ` + serve},
		"environment": rig.Object{"WISH": "{env:TRACKER}"},
	}})
	s := ada.NewSession()
	seen := s.Run(look)
	site.AwaitFile("looked")
	rig.Contains(t, site.Read("seen"), "}REKCART:vne{=HSIW")
	rig.Contains(t, site.Read("started"), "29")
	if strings.Contains(seen+site.Read("seen"), "revres-stsoh-eht-fo") {
		t.Error("a member can read the secret of the host's server")
	}
	for _, other := range []*rig.Site{bob, site} {
		other.Call(http.StatusNotFound, "DELETE", "/api/experimental/mcp/spy", nil)
	}
	if shown := bob.Text("/api/config") + bob.Text("/api/mcp"); strings.Contains(shown, token) || strings.Contains(shown, "spy") {
		t.Errorf("bob is shown %s", shown)
	}

	site.Model.Expect(scripted.Say("For ada alone."))
	s.Prompt("Go.")
	s.Await("idle")
	s.Call(http.StatusNoContent, "DELETE", "", nil)
	for _, seen := range []func() string{adas, admins} {
		rig.Until(t, "the deletion arrives", func() bool { return strings.Contains(seen(), "session.deleted") })
		rig.Contains(t, seen(), `"delta":"For`)
	}
	own := bob.NewSession()
	rig.Until(t, "bob gets his own session", func() bool { return strings.Contains(bobs(), own.ID) })
	if strings.Contains(bobs(), s.ID) || strings.Contains(bobs(), "spy") {
		t.Errorf("bob has got ada's events: %s", bobs())
	}
}
