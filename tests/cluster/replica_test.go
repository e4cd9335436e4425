//go:build slow

package cluster

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

// editBlocks replaces the records in each block of a stopped voter's sessions.
func editBlocks(t *testing.T, n *rig.Node, edit func(records [][]byte) [][]byte) {
	blocks, _ := filepath.Glob(filepath.Join(n.Data, "cluster/replica/jetstream/$G/streams/troupe-sessions-*/msgs/*.blk"))
	if len(blocks) == 0 {
		t.Fatal("the replica has no block")
	}
	for _, block := range blocks {
		data, err := os.ReadFile(block)
		rig.Must(t, err)
		var records [][]byte
		for len(data) >= 4 {
			// A record begins with its length, whose top bit is a flag.
			size := min(len(data), int(binary.LittleEndian.Uint32(data)&^(1<<31)))
			records, data = append(records, data[:size]), data[size:]
		}
		rig.Must(t, os.WriteFile(block, bytes.Join(edit(records), nil), 0o600))
	}
}

func TestACutReplicaDoesNotSpreadItsHole(t *testing.T) {
	const sessions, turns = 10, 6
	s := newFixture(t, longLease...)
	nodes := s.startAll()
	victim := nodes[0]
	var all []rig.Session
	for range sessions {
		all = append(all, s.NewSession())
	}
	var history []string
	talk := func(turns int) {
		for range turns {
			prompt := fmt.Sprint("say ", len(history))
			history = append(history, "user: "+prompt+" | Done. | succeeded")
			for _, session := range all {
				session.Prompt(prompt)
			}
			for _, session := range all {
				session.AwaitHistory(strings.Join(history, " | "))
			}
		}
	}
	talk(turns - 2)
	victim.Stop()
	s.startAll()
	talk(2)
	victim.Process().Kill()
	editBlocks(t, victim, func(records [][]byte) [][]byte { return records[:len(records)/3] })
	s.startAll()

	for _, n := range s.Others(victim) {
		n.Stop()
		n.Wipe()
		s.startAll()
	}
	// With no copy left, every prompt has to come from the log.
	victim.Stop()
	rig.Must(t, os.RemoveAll(filepath.Join(victim.Data, "cluster", "copy")))
	s.startAll()
	rig.Equal(t, "the sessions", s.Call(http.StatusOK, "GET", "/api/session", nil).Get("data.#").Int(), sessions)
	for _, session := range all {
		session.AwaitHistory(strings.Join(history, " | "))
	}
	rig.Contains(t, s.troupe(nodes[1], "verify"), "no damage")
}

func TestVerifyStatusAndMetricsShowADamagedReplica(t *testing.T) {
	s := newFixture(t, longLease...)
	nodes := s.startAll()
	victim, healthy, absent := nodes[0], nodes[1], nodes[2]
	session := s.NewSession()
	session.Prompt("say hello")
	session.Await("idle")
	victim.Stop()
	editBlocks(t, victim, func(records [][]byte) [][]byte {
		return slices.DeleteFunc(records, func(record []byte) bool { return bytes.Contains(record, []byte("say hello")) })
	})
	// A look at the status writes to every log, which leaves the victim unable to win a vote.
	healthy.AwaitView("a leader for each log", func(view gjson.Result) bool {
		return !strings.Contains(view.Get("logs.#.leader").Raw, `""`)
	})
	// With one voter out the damaged one is still needed, so it cannot refill yet.
	absent.Stop()
	victim.Start()
	healthy.AwaitView("the damage", func(view gjson.Result) bool {
		return strings.Contains(view.Get("logs.#.damaged").Raw, victim.Addr)
	})
	victim.AwaitReady()
	healthy.AwaitReady()
	faults := s.Troupe("verify", "--server", healthy.URL).Exits(1).Stdout()
	rig.Contains(t, faults, victim.Addr+" lacks messages of "+session.ID)
	rig.Contains(t, faults, absent.Addr+" was not compared")
	rig.Until(t, "the metrics show the damage", func() bool {
		return healthy.Via.Metrics()["troupe_cluster_replicas_damaged"] > 0
	})

	s.startAll()
	rig.Contains(t, s.troupe(healthy, "verify"), "no damage")
	session.AwaitHistory("user: say hello | Done. | succeeded")
}
