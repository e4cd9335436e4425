//go:build slow

package broker

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// stored returns the state of this voter's own replica of l.
func (n *node) stored(l *Log) server.StreamState {
	info, err := n.voter.server().Jsz(&server.JSzOptions{Accounts: true, Streams: true})
	must(n.t, err)
	for _, account := range info.AccountDetails {
		for _, s := range account.Streams {
			if s.Name == l.stream {
				return s.State
			}
		}
	}
	return server.StreamState{}
}

func (n *node) awaitMessages(l *Log, last uint64) {
	n.t.Helper()
	eventually(n.t, "the replica fills", func() bool { return n.stored(l).LastSeq >= last })
}

func TestALeaderHandsOverAndAWipedVoterRefills(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	worker := newNode(t, freeAddr(t), nodes[0].o.Peers).start()
	l := worker.open("log")
	applied := follow(t, l, 0)
	want, _ := fill(t, l, "before", 20)
	h := awaitHealth(t, l)
	i := slices.IndexFunc(nodes, func(n *node) bool { return n.o.Addr == h.Leader })
	leader, other := nodes[i], nodes[(i+1)%voters]

	leader.stop()
	more, last := fill(t, other.open("log"), "after", 20)
	want = append(want, more...)
	awaitHealth(t, l, leader.o.Addr)
	must(t, l.Await(testContext(t), last))
	same(t, want, applied())

	refilled := leader.wipe().start().open("log")
	awaitHealth(t, l)
	leader.awaitMessages(l, last)
	same(t, want, history(t, refilled))
	if held := leader.stored(l).Msgs; refilled.ID() != l.ID() || held < uint64(len(want)) {
		t.Errorf("the wiped voter has %d messages of the log %s, want %d of %s", held, refilled.ID(), len(want), l.ID())
	}
}

func TestAWipedVoterElectsNoStalePeer(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	survivor, stale, wiped := nodes[0], nodes[1], nodes[2]
	l := survivor.open("log")
	want, last := fill(t, l, "early", 3)
	stale.awaitMessages(l, last)
	stale.stop()
	more, _ := fill(t, l, "late", 3)
	survivor.halt()
	wiped.halt()

	wiped.wipe().start()
	stale.start()
	// The stale voter gets the wiped one's vote, which must not be enough.
	eventually(t, "the wiped voter votes for its peer", func() bool {
		g := wiped.voter.groups()["_meta_"]
		return g.Vote != "" && g.Vote != g.ID
	})
	briefCtx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := wiped.Open(briefCtx, "log", false); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("opening the log without its only complete replica: %v", err)
	}

	survivor.start()
	again := wiped.open("log")
	same(t, append(want, more...), history(t, again))
	if again.ID() != l.ID() {
		t.Error("the log was made anew")
	}
}

// image copies an idle voter's files, which is how SIGKILL would leave them, at a
// moment when the receipt is up to date.
func (n *node) image() (dir string) {
	eventually(n.t, "the files are copied at rest", func() bool {
		var r receipt
		must(n.t, readJSON(filepath.Join(n.o.Dir, receiptFile), &r))
		atRest := func() bool {
			for stream, local := range n.voter.logs() {
				if removed, ok := r.Removed[stream]; !ok || removed != local.removed {
					return false
				}
			}
			for name, g := range n.voter.groups() {
				if r.Committed[name] != g.PIndex {
					return false
				}
			}
			return true
		}
		if !atRest() {
			return false
		}
		dir = n.t.TempDir()
		return os.CopyFS(dir, os.DirFS(n.o.Dir)) == nil && atRest()
	})
	return dir
}

// crash stops the voters and puts their files back as they were while they ran.
func crash(t *testing.T, nodes ...*node) {
	var images []string
	for _, n := range nodes {
		images = append(images, n.image())
	}
	for i, n := range nodes {
		n.halt()
		must(t, os.CopyFS(n.wipe().o.Dir, os.DirFS(images[i])))
	}
}

func TestAllVotersCrashAtOnce(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	l := nodes[0].open("log")
	want, last := fill(t, l, "key", 20)
	for _, n := range nodes {
		n.awaitMessages(l, last)
	}
	crash(t, nodes...)
	for _, n := range nodes[:2] {
		for _, store := range []string{groupsDir + "/S-*", streamsDir + "/*"} {
			blocks := matches(n.o.Dir, store+"/msgs/*.blk")
			edit(t, blocks[len(blocks)-1], tear)
		}
		n.start()
	}
	same(t, want, history(t, nodes[1].open("log")))
	if nodes[0].said("damaged")+nodes[1].said("damaged") > 0 {
		t.Error("a torn write was taken for damage")
	}
}

func TestAReplicaKeepsToItsNodeAndItsCluster(t *testing.T) {
	t.Parallel()
	nodes := startVoters(t)
	n := nodes[0]
	l := n.open("log")
	n.awaitMessages(l, put(t, l, "key", 0, "", false))
	_, err := Start(n.o)
	wantError(t, err, "another node is using it")
	taken := n.o
	taken.Dir = t.TempDir()
	_, err = Start(taken)
	wantError(t, err, "address already in use")

	n.halt()
	if _, err := l.Append(testContext(t), "key", 1, nil, false); !errors.Is(err, errClosed) {
		t.Errorf("appending after Close: %v", err)
	}
	renamed := n.o
	renamed.Addr = nodes[1].o.Addr
	_, err = Start(renamed)
	wantError(t, err, "different address or peer list", n.o.Addr)
	moved := n.o
	moved.Peers = []string{n.o.Addr, nodes[1].o.Addr, freeAddr(t)}
	_, err = Start(moved)
	wantError(t, err, "different address or peer list", nodes[2].o.Addr)
}
