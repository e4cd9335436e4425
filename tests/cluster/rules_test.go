//go:build slow

package cluster

import (
	"net/http"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAParentsDenialBindsAChildOnAnotherNode(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Config["agents"].(rig.Object)["build"] = rig.Object{"permissions": []rig.Object{{"action": "shell", "resource": "touch *", "effect": "deny"}}}
	nodes := s.startAll()
	parent := s.sessionOn(nodes[0])
	var child rig.Session
	rig.Until(t, "a child is placed on another node", func() bool {
		parent.Prompt("delegate run touch pushed")
		parent.Await("idle")
		child = nodes[0].Via.Session(nodes[0].Via.Call(http.StatusOK, "GET", "/api/session?limit=1&parentID="+parent.ID, nil).Get("data.0.id").Str)
		return s.Owner(child) != nodes[0]
	})
	rig.Contains(t, child.Call(http.StatusOK, "GET", "/message", nil).Raw, "A permission rule denies shell for: touch pushed")
}
