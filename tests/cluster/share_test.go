//go:build slow

package cluster

import (
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestSlotsAndSeatsAreCountedAcrossNodesAndOutliveOne(t *testing.T) {
	rig.NeedNamespaces(t)
	s := newFixture(t)
	s.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": s.Model.URL}, "concurrency": 1}}
	s.Config["users"] = rig.Object{"running": 1}
	nodes := s.startAll()
	ada := nodes[1].Via.Member("ada", s.Dir)
	adaOn := func(n *rig.Node) (session rig.Session) {
		rig.Until(t, "a session is placed on "+n.Addr, func() bool {
			session = ada.NewSession()
			return s.Owner(session) == n
		})
		return session
	}
	first, second, admins := adaOn(nodes[0]), adaOn(nodes[1]), nodes[2].Via.Session(s.sessionOn(nodes[2]).ID)

	first.Prompt("think on")
	s.awaitStall("think on")
	admins.Prompt("say slot")
	rig.Until(t, "the admin's step has begun", func() bool { return admins.Count("step.started") == 1 })
	second.Prompt("say seat")
	rig.Equal(t, "the limit", second.Await("waiting").Get("queued.limit").Int(), 1)
	rig.Equal(t, "requests at the provider", len(s.Model.Requests()), 1)

	nodes[0].Process().Kill()
	admins.AwaitHistory("user: say slot | Done. | succeeded")
	second.AwaitHistory("user: say seat | Done. | succeeded")
	first.AwaitHistory("user: think on | Done. | succeeded")
}
