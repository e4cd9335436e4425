//go:build slow

package cluster

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/relay/wire"
	"github.com/troupe/troupe/tests/internal/rig"
)

func sortedIDs(list gjson.Result) (ids []string) {
	for _, each := range list.Array() {
		ids = append(ids, each.Get("id").Str)
	}
	slices.Sort(ids)
	return ids
}

// awaitUplink waits until the relay has one host, which is not gone and claims
// each of the cluster's sessions once, and returns that host's node.
func (s *fixture) awaitUplink(p *rig.Phone, gone *rig.Node) (connected *rig.Node) {
	s.t.Helper()
	rig.Until(s.t, "one node offers every session", func() bool {
		hosts := p.Request("GET", wire.PathInstances, nil).Get("instances").Array()
		if len(hosts) != 1 {
			return false
		}
		connected = nil
		for _, n := range s.Others(gone) {
			if strings.Contains(n.Process().Stderr(), hosts[0].Get("connectionId").Str) {
				connected = n
			}
		}
		all := s.Call(http.StatusOK, "GET", "/api/session?limit=200", nil).Get("data")
		return connected != nil && slices.Equal(sortedIDs(p.Request("GET", wire.PathSessions, nil).Get("sessions")), sortedIDs(all))
	})
	return connected
}

func TestARelaySeesEachSessionOnceThroughOneNodeAfterAnother(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	p := site.NewPhone()
	// The nodes share loopback with the relay.
	s := fixtureOf(t, site, site.NewCluster(append([]string{"--relay", p.URL}, longLease...)...))
	var sessions []rig.Session
	for _, n := range s.startAll() {
		sessions = append(sessions, s.sessionOn(n))
	}
	first := s.awaitUplink(p, nil)
	first.Stop()
	for _, session := range sessions {
		p.Send(wire.Frame{Type: wire.TypeSubscribe, SessionID: session.ID})
	}
	s.awaitUplink(p, first)

	// One of these was the stopped node's, and one belongs to the node that is not connected.
	for _, session := range sessions {
		id, prompt := session.ID, "say "+session.ID
		p.Await("data.session.id", id) // Its snapshot.
		p.Say(id, prompt)
		session.AwaitHistory("user: " + prompt + " | Done. | succeeded")

		p.Request("POST", wire.PathRegister, wire.Register{SessionID: id})
		p.Request("POST", wire.PathRenameNotify(id), wire.Title{Title: "Theirs " + id})
		p.Await("data.title", "Theirs "+id) // The host's event, once it has adopted that.
		session.Call(http.StatusNoContent, "PATCH", "", rig.Object{"title": "Mine"})
		rig.Until(t, "the relay has the title", func() bool { return p.Request("GET", wire.PathSession(id), nil).Get("title").Str == "Mine" })
		p.Exit(id)
	}
	s.Session(p.Create(rig.Object{})).Await("idle")
	rig.Equal(t, "the relay's hosts", p.Request("GET", wire.PathInstances, nil).Get("instances.#").Int(), 1)
}
