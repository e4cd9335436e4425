//go:build slow

package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestARevokedTokenEndsOnEveryNodeEvenOneThatIsCutOff(t *testing.T) {
	rig.NeedNamespaces(t)
	s := newFixture(t, longLease...)
	nodes := s.startAll()
	const me, tokens = "/api/troupe/me", "/api/troupe/user/ada/token"
	first := nodes[0].Via.Member("ada").Password()
	var streams []func()
	for _, n := range nodes {
		n.Via.As(first).Call(http.StatusOK, "GET", me, nil)
		streams = append(streams, n.Via.As(first).Listen())
	}
	nodes[1].Via.Call(http.StatusNoContent, "DELETE", tokens+"/"+first, nil)
	for i, awaitEnd := range streams {
		awaitEnd()
		nodes[i].Via.As(first).Call(http.StatusUnauthorized, "GET", me, nil)
	}

	second := nodes[0].Via.Call(http.StatusOK, "POST", tokens, nil).Get("data.token").Str
	cutOff := nodes[2].Via.As(second)
	awaitEnd := cutOff.Listen()
	nodes[2].DropPacketsFrom(nodes[:2]...)
	awaitEnd()
	if reply, _ := cutOff.TryFor(500*time.Millisecond, "GET", me, nil); reply.Status == http.StatusOK {
		t.Error("the node honours a token that may have been revoked")
	}
}
