//go:build slow

package broker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

func (n *node) firstBlock(l *Log) string {
	return filepath.Join(n.o.Dir, streamsDir, l.stream, "msgs", "1.blk")
}

func (n *node) leads(l *Log) bool {
	return n.voter.server().JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, l.stream)
}

// own lists the keys of the messages in this voter's replica.
func (n *node) own(stream string) (keys []string) {
	c := &cursor{log: n.newLog(stream), address: n.o.replicaSubject(n.o.Addr, stream)}
	for e := c.peek(n.t.Context()); e != nil; e = c.peek(n.t.Context()) {
		c.take(e.Seq)
		if !e.barrier {
			keys = append(keys, e.Key)
		}
	}
	return keys
}

// awaitOwn waits until this voter's replica has just these keys, and is proven.
func (n *node) awaitOwn(l *Log, keys ...string) {
	n.t.Helper()
	eventually(n.t, n.o.Addr+" has all of "+l.name, func() bool {
		reports, _ := n.askVoter(n.t.Context(), n.o.Addr, reportRequest{})
		return reports[l.stream].Serving && reports[l.stream].Problem == "" && slices.Equal(n.own(l.stream), keys)
	})
}

// spread gives each of count keys one message, so that no message names another.
// Nine large ones fill a block.
func spread(t *testing.T, nodes []*node, l *Log, count, size int) (keys []string) {
	var last uint64
	for i := range count {
		keys = append(keys, fmt.Sprint("key", i))
		last = put(t, l, keys[i], 0, strings.Repeat("x", size), false)
		for _, n := range nodes {
			n.awaitMessages(l, last)
		}
	}
	return keys
}

func haltAll(nodes []*node) {
	for _, n := range nodes {
		n.halt()
	}
}

func verify(t *testing.T, l *Log) string {
	t.Helper()
	faults, err := l.Verify(testContext(t))
	must(t, err)
	return strings.Join(faults, "\n")
}

func TestAReplicaWithAHoleRefills(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	harms := map[string]harm{"cut": records(3), "gone": remove, "flipped": flip(0.5)}
	logs, keys := map[string]*Log{}, []string{}
	for name := range harms {
		logs[name] = nodes[0].open(name)
		keys = spread(t, nodes, logs[name], 11, maxDataBytes)
	}
	short := nodes[0].open("short")
	shortKeys := spread(t, nodes, short, 10, 100)
	victim := nodes[1]
	victim.stop()
	for name, h := range harms {
		edit(t, victim.firstBlock(logs[name]), h)
	}
	edit(t, victim.firstBlock(short), records(3))

	victim.start()
	victim.awaitOwn(short, shortKeys...)
	for _, l := range logs {
		victim.awaitOwn(l, keys...)
		awaitHealth(t, l)
		same(t, []string{""}, []string{verify(t, l)})
	}
	if victim.said("lacks messages of key") != len(harms) || len(matches(victim.o.Dir, damagedDir+"/*")) == 0 {
		t.Error("the voter did not name each hole, or kept no copy")
	}
}

// harmed returns stopped voters, of which the first has lost messages and the second is stale.
func harmed(t *testing.T, size int) (nodes []*node, l *Log, keys []string) {
	nodes = startVoters(t)
	l = nodes[0].open("log")
	keys = spread(t, nodes, l, 11, size)
	nodes[1].stop()
	nodes[0].awaitMessages(l, put(t, l, "late", 0, "", false))
	nodes[0].image() // The receipt is up to date.
	haltAll(nodes)
	edit(t, nodes[0].firstBlock(l), records(3))
	return nodes, l, append(keys, "late")
}

func TestAReplicaThatLacksMessagesNeverLeads(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name string
		size int
		says string
	}{
		{"a hole", maxDataBytes, "will not lead"},
		// Raft's files reach further than the messages, as in the middle of a refill.
		{"an early end", 100, "no leader"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			nodes, l, keys := harmed(t, c.size)
			victim, stale := nodes[0].start(), nodes[1].start()
			// Its Raft log is the longer, so it would win any election that it could call.
			eventually(t, "the voter says why it waits", func() bool { return victim.leads(l) || victim.said(c.says) > 0 })
			if victim.leads(l) || stale.leads(l) {
				t.Fatal("the log has a leader, though no voter that runs has all of it")
			}
			nodes[2].start()
			for _, n := range nodes {
				n.awaitOwn(l, keys...)
			}
		})
	}
}

func TestAHoleThatNoReplicaCanFillIsReported(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	l := nodes[0].open("log")
	spread(t, nodes, l, 11, maxDataBytes)
	for _, n := range nodes {
		n.image()
	}
	haltAll(nodes)
	for _, n := range nodes {
		edit(t, n.firstBlock(l), records(8))
		n.o.Applied = func(string) (map[string]uint64, error) { return map[string]uint64{"key8": 9}, nil }
		n.start()
	}
	l = nodes[0].open("log")
	if faults := verify(t, l); strings.Count(faults, "lacks messages of key8. No other voter") != voters {
		t.Errorf("Verify says %q", faults)
	}
	if h := awaitHealth(t, l); len(h.Damaged) != voters {
		t.Errorf("the damaged replicas are %v", h.Damaged)
	}
	if copies := matches(nodes[0].o.Dir, damagedDir+"/*"); len(copies) > 0 {
		t.Errorf("a replica as good as any was set aside: %v", copies)
	}
}

func TestAScrubFindsDamageToARunningLeader(t *testing.T) {
	t.Parallel()
	peers := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	var nodes []*node
	for _, addr := range peers {
		n := newNode(t, addr, peers)
		// Longer than NATS keeps a block in memory.
		n.o.ScrubInterval = 20 * time.Second
		nodes = append(nodes, n.start())
	}
	l := nodes[0].open("log")
	keys := spread(t, nodes, l, 11, maxDataBytes)
	leader := nodes[slices.Index(peers, awaitHealth(t, l).Leader)]
	must(t, os.Truncate(leader.firstBlock(l), 0))
	eventually(t, "the scrub finds it", func() bool { return leader.said("the replica is damaged") > 0 })
	leader.awaitOwn(l, keys...)
	put(t, leader.open("log"), "more", 0, "", false)
}

func TestAWipedVoterStaysOutUntilBothOthersHoldTheLog(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	current, stale, wiped := nodes[0], nodes[1], nodes[2]
	l := current.open("log")
	keys := spread(t, nodes, l, 3, 100)
	stale.stop()
	put(t, l, "late", 0, "", false)
	wiped.halt()
	wiped.wipe().start()
	eventually(t, "the wiped voter says why it waits", func() bool { return wiped.said("joins only once") > 0 })
	if local := wiped.voter.logs()[l.stream]; local.raft.PIndex > 0 {
		t.Fatal("a voter began to refill from the only one that is current")
	}

	// Now that one loses its disk too. NATS alone would elect the stale voter.
	current.halt()
	current.wipe().start()
	stale.start()
	for _, n := range []*node{current, wiped} {
		eventually(t, "the way out is named", func() bool { return stale.leads(l) || n.said(acceptanceFile) > 0 })
	}
	if stale.leads(l) {
		t.Fatal("the log went on without an acknowledged write")
	}

	for _, n := range []*node{current, wiped} {
		must(t, os.WriteFile(filepath.Join(n.o.Dir, acceptanceFile), nil, 0o600))
	}
	for _, n := range nodes {
		n.awaitOwn(l, keys...)
	}
	if files := matches(wiped.o.Dir, acceptanceFile); len(files) > 0 || wiped.said("acknowledged writes may be lost") != 1 {
		t.Error("the acceptance was kept for another time, or was not logged")
	}
}

func TestEachVoterLosesTheRaftLogOfAnotherStream(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	var logs []*Log
	var groups, keys []string
	for _, name := range []string{"a", "b", "c"} {
		l := nodes[0].open(name)
		keys = spread(t, nodes, l, 10, 100)
		logs, groups = append(logs, l), append(groups, nodes[0].voter.logs()[l.stream].group)
	}
	haltAll(nodes)
	for i, n := range nodes {
		for _, part := range []string{"msgs", "snapshots"} {
			must(t, os.RemoveAll(filepath.Join(n.o.Dir, groupsDir, groups[i], part)))
		}
		n.start()
	}
	for i, n := range nodes {
		n.awaitOwn(logs[i], keys...)
		only(t, n.o.Dir, damagedDir+"/*/"+streamsDir+"/"+logs[i].stream+"/msgs/1.blk")
	}
}

func TestVerifyNamesAVoterThatIsDown(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	l := nodes[0].open("log")
	nodes[2].stop()
	want := "The replica of log on " + nodes[2].o.Addr + " was not compared, since that voter does not answer."
	same(t, []string{want}, []string{verify(t, l)})
}

// replicaOf makes a cursor of words such as "3a", the message 3 of the key a. After
// that, "<1" names the message before it, "!" replaces, and "*" changes the data.
func replicaOf(words string) *cursor {
	c := &cursor{ended: true}
	for word := range strings.FieldsSeq(words) {
		e := entry{Message: Message{Seq: uint64(word[0] - '0'), Key: word[1:2]}, barrier: word[1] == '|'}
		switch mark := word[2:]; {
		case mark == "!":
			e.replaces = true
		case mark == "*":
			e.Data = []byte("other")
		case mark != "":
			e.needs = uint64(mark[1] - '0')
		}
		c.pending, c.fetched = append(c.pending, e), e.Seq
	}
	return c
}

func TestAComparisonTellsHolesFromReplacements(t *testing.T) {
	for _, c := range []struct {
		name, own, first, second string
		upTo                     uint64
		want                     string
	}{
		{"alike", "1a 2b 3a<1", "1a 2b 3a<1", "1a 2b 3a<1", 3, "map[]"},
		{"behind", "1a", "1a 2b", "1a 2b", 1, "map[]"},
		{"a swept barrier", "1a 3|", "1a 2|", "", 3, "map[]"},
		{"replaced", "2b 3a!", "1a 2b", "1a", 3, "map[]"},
		{"replaced meanwhile", "2b 3a!", "1a 2b", "1a 2b", 2, "map[]"},
		{"a key's only message", "1a 3c", "1a 2b", "", 3, "map[b:{2 true}]"},
		{"a hole that the next message shows", "2b 3a<1", "", "", 3, "map[a:{1 false}]"},
		{"a hole after a replacement", "2a! 4b", "2a! 3a<2", "", 4, "map[a:{3 true}]"},
		{"outvoted", "1a*", "1a", "1a", 1, "map[a:{1 true}]"},
		{"another is outvoted", "1a", "1a*", "1a", 1, "map[]"},
	} {
		found := &comparison{upTo: c.upTo, last: map[string]uint64{}, gaps: map[string]gap{}}
		found.run(context.Background(), replicaOf(c.own), [2]*cursor{replicaOf(c.first), replicaOf(c.second)})
		if got := fmt.Sprint(found.gaps); got != c.want {
			t.Errorf("%s: the gaps are %s, want %s", c.name, got, c.want)
		}
	}
}
