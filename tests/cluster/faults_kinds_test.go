//go:build slow

package cluster

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	// leaseAndSkew is the default lease and skew bound. A brief fault lasts up to that
	// long, so some end just as the lease does.
	leaseAndSkew = 17 * time.Second
	// wellWithinLease leaves half of the default lease for a last renewal that was late.
	wellWithinLease = 7 * time.Second
	// damagedBytes is how much of a file is overwritten.
	damagedBytes = 64
)

// A fault's cause may leave nodes stopped, but must thaw and reconnect them.
type fault struct {
	name  string
	cause func(*round)
	// partition marks a fault that needs network namespaces.
	partition bool
	// graceful marks a fault that must fail no turn.
	graceful bool
	// restarts marks a fault after which the victim may be back in time to keep its tool.
	restarts bool
}

var faults = []fault{
	{name: "kill", cause: func(r *round) {
		r.victim.Process().Kill()
		r.awaitEviction()
	}},
	{name: "quick restart", restarts: true, cause: func(r *round) {
		r.victim.Process().Kill()
		time.Sleep(r.upTo(leaseAndSkew / 4))
		r.victim.Start()
		r.awaitReturn()
	}},
	{name: "upgrade", restarts: true, cause: func(r *round) {
		r.victim.Process().Upgrade()
		r.awaitReturn()
	}},
	{name: "kill and wipe", cause: func(r *round) {
		r.victim.Process().Kill()
		r.victim.Wipe()
		r.victim.Start() // At once, so that the empty replica has a vote in the elections.
		r.awaitEviction()
	}},
	{name: "kill all", restarts: true, cause: func(r *round) {
		for _, n := range r.Nodes() {
			n.Process().Signal(syscall.SIGKILL)
		}
		for _, n := range r.Nodes() {
			n.Process().Wait()
			n.Start()
		}
		r.awaitTakeover()
	}},
	{name: "freeze", cause: func(r *round) {
		r.victim.Process().Signal(syscall.SIGSTOP)
		r.awaitEviction()
		r.victim.Process().Signal(syscall.SIGCONT)
	}},
	{name: "freeze briefly", cause: func(r *round) {
		r.victim.Process().Signal(syscall.SIGSTOP)
		time.Sleep(r.upTo(leaseAndSkew))
		r.victim.Process().Signal(syscall.SIGCONT)
	}},
	{name: "isolate", partition: true, cause: func(r *round) {
		partition(r.victim, r.Others(r.victim)...)
		r.awaitEviction()
		r.Reconnect()
	}},
	{name: "one way", partition: true, cause: func(r *round) {
		inbound := r.random.IntN(2) == 0
		for _, other := range r.Others(r.victim) {
			if inbound {
				r.victim.DropPacketsFrom(other)
			} else {
				other.DropPacketsFrom(r.victim)
			}
		}
		r.awaitEviction()
		r.Reconnect()
	}},
	// The victim may keep its lease through this one.
	{name: "cut in part", partition: true, cause: func(r *round) {
		if others := r.Others(r.victim); r.random.IntN(2) == 0 {
			partition(r.victim, others[r.random.IntN(len(others))])
		} else {
			r.victim.DropConnectionsFrom(others...)
		}
		time.Sleep(leaseAndSkew/2 + r.upTo(leaseAndSkew))
		r.Reconnect()
	}},
	{name: "damage", restarts: true, cause: (*round).damage},
	{name: "skew", cause: (*round).skew},
	{name: "drain", graceful: true, cause: func(r *round) {
		r.load.Call("POST", "/api/troupe/cluster/drain", rig.Object{"node": r.victim.Addr}, http.StatusOK, http.StatusNoContent)
		r.awaitTakeover()
		r.endTool()
		r.victim.AwaitState(r.victim, "drained")
		r.victim.Stop()
	}},
	{name: "rolling restart", graceful: true, cause: func(r *round) {
		r.victim.Process().Signal(syscall.SIGTERM)
		r.awaitTakeover()
		r.endTool()
		r.victim.Process().Exits(0)
		for _, n := range r.Others(r.victim) {
			r.startAll()
			n.Stop()
		}
	}},
}

// awaitReturn waits for a victim that restarts. If it is back well within its lease, no turn
// may fail. A machine may be too busy for that.
func (r *round) awaitReturn() {
	r.t.Helper()
	r.victim.AwaitReady()
	r.graceful = time.Since(r.began) < wellWithinLease
	r.t.Logf("%s is back after %v", r.victim.Addr, time.Since(r.began))
	r.awaitTakeover()
}

func partition(n *rig.Node, others ...*rig.Node) {
	n.DropPacketsFrom(others...)
	for _, other := range others {
		other.DropPacketsFrom(n)
	}
}

// damage corrupts a block of the victim's replica. The node may repair that, or may
// refuse to run and say so, and then it is wiped.
func (r *round) damage() {
	r.victim.Process().Kill()
	var blocks []string
	rig.Must(r.t, filepath.WalkDir(filepath.Join(r.victim.Data, "cluster", "replica"), func(path string, e fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".blk") {
			if info, err := e.Info(); err == nil && info.Size() > damagedBytes {
				blocks = append(blocks, path)
			}
		}
		return err
	}))
	if len(blocks) == 0 {
		r.t.Fatal("the replica has no block to damage")
	}
	path := blocks[r.random.IntN(len(blocks))]
	data, err := os.ReadFile(path)
	rig.Must(r.t, err)
	at := r.random.IntN(len(data) - damagedBytes)
	how := "overwritten"
	for i := range damagedBytes {
		data[at+i] ^= 0xff
	}
	if r.random.IntN(2) == 0 {
		data = data[:at]
		how = "cut"
	}
	rig.Must(r.t, os.WriteFile(path, data, 0o600))
	r.t.Logf("%s is %s at byte %d", strings.TrimPrefix(path, r.victim.Data), how, at)

	process := r.victim.Start()
	rig.Until(r.t, "the damaged node is ready or has ended", func() bool { return process.Ended() || r.victim.Ready() })
	if process.Ended() {
		rig.Contains(r.t, process.Exits(1).Stderr(), "replica")
		r.victim.Wipe()
	}
	r.startAll()
	r.awaitTakeover()
}

// skew brings the victim back with a clock that is far off, either way.
func (r *round) skew() {
	usual := r.victim.ClockOffset()
	r.victim.Process().Kill()
	offsets := []time.Duration{10 * time.Second, -10 * time.Second, time.Hour, -time.Hour}
	r.victim.SetClockOffset(offsets[r.random.IntN(len(offsets))])
	r.victim.Start()
	for _, n := range r.Nodes() {
		n.AwaitState(r.victim, "skewed")
	}
	r.awaitTakeover()
	for i := range 6 {
		id := fmt.Sprint("ses_skew", r.began.UnixNano(), "_", i)
		r.load.Open(id).Close()
		if r.load.Status(id).Get("node").Str == r.victim.Addr {
			r.t.Errorf("%s is owned by a node whose clock is off by %s", id, r.victim.ClockOffset())
		}
	}
	r.victim.Stop()
	r.victim.SetClockOffset(usual)
}
