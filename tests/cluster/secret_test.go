//go:build slow

package cluster

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAKeyHoldsOnEveryNodeAndThroughARotation(t *testing.T) {
	s := loopbackStage(t)
	var sent atomic.Value
	s.Model.Script(func(r *scripted.Request) scripted.Reply {
		sent.Store(r.Header.Get("Authorization"))
		return s.model.reply(r)
	})
	const variable, next = "TROUPE_SEAL_KEY", "the new key that seals"
	nodes := s.Nodes()
	last := nodes[2] // It has only the cluster's secret, with which it seals the first key.
	for _, n := range s.Others(last) {
		n.Env[variable] = next
	}
	s.startAll()
	setAndUse := func(key string, via, on *rig.Node) {
		t.Helper()
		session := s.sessionOn(on)
		via.Via.Call(http.StatusOK, "POST", "/api/troupe/secret", rig.Object{"kind": "key", "name": "test", "value": key})
		session.Prompt("run true")
		session.AwaitHistory(toolHistory("run true"))
		rig.Equal(t, "the key", sent.Load().(string), "Bearer "+key)
	}
	setAndUse("first", last, nodes[1])
	setAndUse("second", nodes[0], last)
	nodes[0].Via.Call(http.StatusConflict, "POST", "/api/troupe/seal/rotate", nil)

	last.Stop()
	last.Env[variable] = next
	s.startAll()
	rotated := nodes[0].Via.Call(http.StatusOK, "POST", "/api/troupe/seal/rotate", nil).Get("data")
	rig.Equal(t, "a key has been replaced", rotated.Get("previous").Exists(), true)
	for _, n := range nodes {
		seal := n.Via.Call(http.StatusOK, "GET", "/api/troupe/seal", nil).Get("data")
		rig.Equal(t, "key, locked and lacking", seal.Get("[key,locked,lacking]").Raw, `["`+rotated.Get("key").Str+`",[]]`)
	}
}
