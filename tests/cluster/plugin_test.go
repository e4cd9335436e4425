//go:build slow

package cluster

import (
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

const clusterPlugin = `export default { id: "p", async setup(c) {
	const own = await c.rpc.register({ id: "acme", methods: { agents: {}, ring: {}, die: {} }, events: { rang: { schema: {} } } }, {
		agents: (directory) => c.agent.list({ location: { directory } }),
		ring: () => own.events.emit("rang", { padding: "x".repeat(900_000) }),
		die: () => void c.agent.transform(() => { throw new Error("no") }),
	})
} }`

func TestAPluginWorksThroughAnyNode(t *testing.T) {
	rig.NeedNamespaces(t)
	s := newFixture(t, longLease...)
	s.Config["trusted_workspaces"] = []string{s.Dir}
	s.Write(".troupe/plugins/p.js", clusterPlugin)
	s.Write("disk/work/name", "")
	far := filepath.Join(s.Dir, "disk", "work")
	s.Nodes()[0].Hidden = filepath.Dir(far)
	nodes := s.startAll()
	here, there := nodes[0].Via, nodes[1].Via

	listed := here.Call(http.StatusOK, "POST", "/api/rpc/acme/agents", rig.Object{"input": far})
	rig.Equal(t, "the directory that the plugin has asked about", listed.Get("output.location.directory").Str, far)

	var connected, rang atomic.Int32
	count := func(_ string, event gjson.Result) {
		switch event.Get("type").Str {
		case "server.connected":
			connected.Add(1)
		case "rpc.acme.rang":
			rang.Add(1)
		}
	}
	go func() { _ = there.Stream(t.Context(), "/api/event", count) }() // It ends with the test.
	rig.Until(t, "the subscriber is connected", func() bool { return connected.Load() == 1 })
	here.Call(http.StatusOK, "POST", "/api/rpc/acme/ring", rig.Object{})
	rig.Until(t, "the other node's subscriber hears the plugin", func() bool { return rang.Load() == 1 })

	_, _ = here.Try("POST", "/api/rpc/acme/die", rig.Object{}) // It may not live to answer.
	rig.Until(t, "the other node's console shows the failure", func() bool {
		return there.Call(http.StatusOK, "GET", "/api/troupe/attention", nil).Get("data.plugins.0.node").Str == nodes[0].Addr
	})

	session := s.sessionOn(nodes[1])
	for _, node := range nodes[1:] {
		node.Via.Call(http.StatusOK, "GET", "/api/plugin", nil)
	}
	// Either node may have answered for the far directory too, whose plugin stays.
	loaded := nodes[2].Via.Metrics()["troupe_plugin_processes"]
	for _, listed := range here.Call(http.StatusOK, "GET", "/api/session", nil).Get("data").Array() {
		s.Session(listed.Get("id").Str).Call(http.StatusNoContent, "DELETE", "", nil)
	}
	session.Call(http.StatusNotFound, "GET", "", nil)
	rig.Until(t, "a node that has never owned a session unloads the plugin", func() bool {
		return nodes[2].Via.Metrics()["troupe_plugin_processes"] == loaded-1
	})
}

func TestAnMCPServerIsAddedOnEveryNodeOrTheReplySaysWhereNot(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Nodes()[1].Env = map[string]string{"BROKEN": "yes"}
	nodes := s.startAll()
	here := nodes[0].Via
	path := func(name string) string { return "/api/experimental/mcp/" + url.PathEscape(name) }
	local := func(script string) rig.Object {
		return rig.Object{"config": rig.Object{"type": "local", "command": []string{"sh", "-c", script}}}
	}
	servers := func(n *rig.Node) string { return n.Via.Call(http.StatusOK, "GET", "/api/mcp", nil).Get("data").Raw }

	here.Call(http.StatusNoContent, "PUT", path("notes"), local(`[ -z "$BROKEN" ] && exec sleep 600`))
	rig.Until(t, "the other node's failure shows", func() bool { return strings.Contains(servers(nodes[0]), "on the node "+nodes[1].Addr) })

	nodes[2].Stop()
	s.startAll()
	rig.Until(t, "the restarted node has the server", func() bool { return strings.Contains(servers(nodes[2]), `"notes"`) })

	nodes[2].Process().Kill()
	refusal := here.Call(http.StatusServiceUnavailable, "PUT", path("more"), local("exec sleep 600"))
	rig.Contains(t, refusal.Get("message").Str, nodes[2].Addr)
}
