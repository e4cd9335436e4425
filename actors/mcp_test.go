package actors

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
)

// toolServer is an MCP server whose tool "ping" answers, and "hang" never does.
type toolServer struct {
	*httptest.Server
	pings, hangs atomic.Int32
	// onPing, if set, is the effect of a ping.
	onPing atomic.Pointer[func() error]
}

func newToolServer(t *testing.T) *toolServer {
	s, server := &toolServer{}, sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	schema := map[string]any{"type": "object"}
	server.AddTool(&sdk.Tool{Name: "ping", InputSchema: schema}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		s.pings.Add(1)
		var err error
		if effect := s.onPing.Load(); effect != nil {
			err = (*effect)()
		}
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: "pong"}}}, err
	})
	server.AddTool(&sdk.Tool{Name: "hang", InputSchema: schema}, func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		s.hangs.Add(1)
		<-t.Context().Done()
		return nil, t.Context().Err()
	})
	s.Server = httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return server }, nil))
	t.Cleanup(func() {
		s.Close()
		for open := range server.Sessions() {
			_ = open.Close() // Its client has gone.
		}
	})
	return s
}

func servedWorld(t *testing.T, s script, options ...option) (w *world, a, b *toolServer) {
	a, b = newToolServer(t), newToolServer(t)
	servers := fmt.Sprintf(`"lifecycle":{"grace":10},"mcp":{"servers":{"a":{"type":"remote","url":%q},"b":{"type":"remote","url":%q}}}`, a.URL, b.URL)
	return start(t, s, append(options, configured(servers))...), a, b
}

func TestMCPToolsAreUnderTheRules(t *testing.T) {
	w, a, b := servedWorld(t, script{"go": calls(use("a_ping"), use("b_ping"))},
		configured(`"permissions":[{"action":"a_*","resource":"*","effect":"ask"},{"action":"b_*","resource":"*","effect":"deny"}]`))
	c := w.chat().prompt("go")
	request := c.asked()
	equal(t, request.Action, "a_ping")
	equal(t, slices.Contains(w.lastRequest().Tools, "a_ping"), true)
	equal(t, slices.Contains(w.lastRequest().Tools, "b_ping"), false)
	w.crash()
	must(t, c.answer(request, session.Once))
	equal(t, c.wait().transcript()[1], "assistant: a_ping=pong b_ping!permission.rejected")
	equal(t, []int32{a.pings.Load(), b.pings.Load()}, []int32{1, 0})
}

func TestAnUnansweredMCPCallMayHaveHappened(t *testing.T) {
	for want, stop := range map[string]func(chat, *toolServer){
		"a_hang!unknown b_ping!aborted !aborted": func(c chat, _ *toolServer) { c.interrupt(Interrupt{}) },
		"a_hang!unknown b_ping!aborted !unknown": func(c chat, _ *toolServer) { c.w.crash() },
		"a_hang!unknown b_ping=pong": func(_ chat, a *toolServer) {
			must(t, a.Listener.Close())
			a.CloseClientConnections()
		},
	} {
		t.Run(want, func(t *testing.T) {
			w, a, _ := servedWorld(t, script{"go": calls(use("a_hang"), use("b_ping"))})
			c := w.chat().prompt("go")
			w.awaitCount(&a.hangs, 1)
			stop(c, a)
			equal(t, c.wait().transcript()[1], "assistant: "+want)
			equal(t, a.hangs.Load(), 1)
		})
	}
}
