//go:build slow

package cluster

import (
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestEachNodeCountsItsOwnWorkAndOneSendsTheWebhooks(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	s := fixtureOf(t, site, site.NewCluster(longLease...)) // on loopback, with the receiver
	receiver := s.NewReceiver()
	s.Flags = append([]string{"--webhook", receiver.URL}, s.Flags...)
	nodes := s.startAll()
	sessions := make([]rig.Session, len(nodes))
	for i, n := range nodes {
		sessions[i] = s.sessionOn(n)
		sessions[i].Prompt("say it")
		sessions[i].Await("idle")
	}
	const delivered = `troupe_webhooks_total{result="delivered"}`
	var sender *rig.Node
	rig.Until(t, "a webhook is sent for each", func() bool {
		sent := 0.0
		for _, n := range nodes {
			if count := n.Via.Metrics()[delivered]; count > 0 {
				sender, sent = n, sent+count
			}
		}
		return sent >= 3
	})
	rig.Equal(t, "the webhooks, with any repeats", len(receiver.Posts()), 3)
	for _, n := range nodes {
		samples := n.Via.Metrics()
		rig.Equal(t, "its turns", samples[`troupe_turns_total{outcome="succeeded"}`], 1)
		rig.Equal(t, "it sees other nodes", samples[`troupe_cluster_nodes{state="up"}`]+samples[`troupe_cluster_nodes{state="silent"}`], 3)
	}

	receiver.Down.Store(true)
	for _, session := range sessions {
		session.Prompt("say it again")
		session.Await("idle")
	}
	sender.Stop()
	receiver.Down.Store(false)
	rig.Until(t, "another node has sent the rest", func() bool { return len(receiver.Webhooks()) == 6 })
}
