package cluster

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

func TestANodeThatIsCutOffStopsBeforeAnotherTakesOver(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.must(a.add(id, "one"))
		w.cut(a, true)
		took := w.until("b has the session", func() bool {
			_, err := b.journal.Claim(id)
			return err == nil
		})
		a.set(func() {
			if spare := time.Since(a.leaseEnd); spare < DefaultMaxSkew {
				w.Errorf("the takeover came only %v after the keeper's deadline", spare)
			}
		})
		w.equal("a's work", a.noted("abandon"), "[abandon]")
		if took > DefaultLease+DefaultMaxSkew+time.Second {
			w.Errorf("the takeover took %v", took)
		}

		w.cut(a, false)
		w.awaitUp(a, b)
		w.fails(a.add(id, "stale"), persistence.ErrFenced)
	})
}

// restart starts a node that has stopped again, with its data folder.
func (w *world) restart(p *peer) *peer {
	return w.startIn(p.dir, Config{Addr: p.config.Addr}, w.emptyJournal())
}

func TestANodeThatRestartsWithinItsLeaseKeepsItsSessions(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		kept := b.sessionOf()
		w.must(a.add(kept, "one"))
		for range 3 { // The session is not claimed in between.
			w.kill(a)
			time.Sleep(DefaultLease / 2)
			a = w.restart(a)
			w.until("a is up", func() bool {
				_, err := b.journal.Claim(kept)
				w.fails(err, port.ErrMoved)
				return a.self.TakesSessions()
			})
		}
		owner, err := c.ask(w.Context(), kept, []byte("two"), port.AtMostOnce)
		w.equal("the owner", []any{string(owner), err}, "[a:1 <nil>]")
	})
}

func TestARestartedNodeLetsGoOfWhatItCannotKeep(t *testing.T) {
	for name, restart := range map[string]func(w *world, a *peer){
		"too late": func(w *world, a *peer) {
			time.Sleep(2 * DefaultLease)
			w.awaitUp(w.restart(a))
		},
		"without the directory": func(w *world, a *peer) {
			a = w.restart(a)
			w.awaitUp(a)
			w.must(a.journal.Release(id))
		},
		"drained": func(w *world, a *peer) {
			a = w.restart(a)
			w.awaitUp(a)
			w.must(a.self.Drain())
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world, a, b, _ *peer) {
				w.must(a.add(id, "one"))
				w.kill(a)
				restart(w, a)
				time.Sleep(time.Second)
				_, err := b.journal.Claim(id)
				w.must(err)
			})
		})
	}
}

func TestADrainAfterARestartFirstTakesUpTheCommands(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		w.must(a.add(id, "one"))
		w.kill(a)
		a = w.restart(a)
		a.set(func() { a.inherited = id })
		w.until("the drain begins", func() bool { return a.self.Drain() == nil })
		w.equal("the command", a.noted("reattach"), "[reattach]")
	})
}

func TestRequestsWaitForANodeThatIsSuspended(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		kept := b.sessionOf()
		w.must(a.add(kept, "one"))
		a.Suspend()
		w.kill(a)
		w.equal("a's state", b.members.At("a:1").State, port.Restarting)
		time.AfterFunc(2*time.Second, func() { w.restart(a) })
		owner, err := b.ask(w.Context(), kept, []byte("two"), port.AtMostOnce)
		w.equal("the owner", []any{string(owner), err}, "[a:1 <nil>]")
	})
}

func TestAnElectionCostsNoLease(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		w.must(a.add(id, "one"))
		for _, p := range []*peer{a, b, c} {
			w.cut(p, true)
			time.AfterFunc(9*time.Second, func() { w.cut(p, false) })
		}
		time.Sleep(time.Minute)
		w.equal("a's work", a.noted("abandon"), "[]")
		w.must(a.add(id, "two"))
	})
}

func TestWithoutAQuorumWritesFailQuicklyAndWorkGoesOnLater(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		w.must(a.add(id, "one"))
		for _, p := range []*peer{a, b, c} {
			w.cut(p, true)
		}
		for _, limit := range []time.Duration{5 * time.Second, 0} {
			began := time.Now()
			w.fails(a.add(id, "lost"), member.ErrNoQuorum)
			if took := time.Since(began); took > limit {
				w.Errorf("a refusal took %v", took)
			}
		}
		w.fails(a.Ready(), session.ErrUnavailable)

		time.Sleep(time.Minute)
		w.fails(a.journal.Owns(id), member.ErrNoLease)
		for _, p := range []*peer{a, b, c} {
			w.cut(p, false)
		}
		w.awaitUp(a, b, c)
		due := 0
		for _, p := range []*peer{a, b, c} {
			w.must(p.journal.Due(func(string, []byte) { due++ }))
		}
		w.equal("the nodes that look after the session", due, 1)
		_, err := c.ask(w.Context(), id, []byte("two"), port.AtMostOnce)
		w.must(err)
		w.equal("the stream", c.read(id), "one two")
	})
}

func TestASkewedNodeOwnsNothingUntilItsClockIsRight(t *testing.T) {
	for name, offset := range map[string]time.Duration{"ahead": 3 * time.Second, "behind": -3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world, a, b, c *peer) {
				w.must(a.add(id, "one"))
				a.offset.Store(int64(offset))
				w.until("a is out", func() bool { return b.members.At("a:1").State == port.Skewed })
				owner, err := a.ask(w.Context(), id, []byte("two"), port.AtMostOnce)
				if err != nil || string(owner) == "a:1" {
					w.Errorf("the session is on %s: %v", owner, err)
				}

				w.kill(c) // Two alone cannot tell who is right.
				time.Sleep(time.Minute)
				w.equal("who has vacated", [][]string{a.noted("vacate"), b.noted("vacate")}, "[[vacate] []]")
				w.equal("a takes sessions", a.self.TakesSessions(), false)
				a.offset.Store(0)
				w.awaitUp(a, b)
			})
		})
	}
}

func TestADrainedNodeHandsOverAndOneThatLeavesIsNotWaitedFor(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		w.must(errors.Join(a.add(id, "one"), b.add("ses_y", "one"), c.Drain(w.Context(), port.Drain{Node: "a:1"})))
		w.fails(c.Drain(w.Context(), port.Drain{Node: "z:1"}), session.ErrInvalid)
		w.fails(c.Drain(w.Context(), port.Drain{Node: "c:1", Deadline: "soon"}), session.ErrInvalid)
		w.must(b.Close())
		began := time.Now()
		for _, session := range []string{id, "ses_y"} {
			owner, err := a.ask(w.Context(), session, []byte("two"), port.AtMostOnce)
			w.equal("the new owner", []any{string(owner), err}, "[c:1 <nil>]")
		}
		if took := time.Since(began); took > time.Second {
			w.Errorf("the hand-over took %v", took)
		}
		w.equal("the nodes", c.Status(w.Context()).Nodes, "[{a:1  false drained 0} {b:1  false down 0} {c:1  false up 2}]")
	})
}

func TestOneNodeAtATimeLeads(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		var leader atomic.Pointer[peer]
		for _, p := range []*peer{a, b, c} {
			go p.self.Lead(w.Context(), "relay", func(ctx context.Context) error { //nolint:errcheck // The work returns none.
				if !leader.CompareAndSwap(nil, p) {
					w.Error("two nodes lead")
				}
				<-ctx.Done()
				leader.Store(nil)
				return nil
			})
		}
		w.until("one leads", func() bool { return leader.Load() != nil })
		first := leader.Load()
		w.cut(first, true)
		w.until("another leads", func() bool { return leader.Load() != nil && leader.Load() != first })
		w.cut(first, false)
		w.awaitUp(a, b, c)
	})
}

func TestAConfigIsChecked(t *testing.T) {
	peers := []string{"a:1", "b:1", "c:1"}
	for want, c := range map[string]Config{
		"either":                {Addr: "a:1"},
		"--nats":                {Addr: "a:1", Peers: peers, NATS: "nats://a"},
		"2 different voters":    {Addr: "a:1", Peers: []string{"a:1", "a:1", "b:1"}},
		`"0.0.0.0:1" is not`:    {Addr: "0.0.0.0:1", Peers: peers},
		`"a:65535" is not`:      {Addr: "a:65535", Peers: peers},
		`"b" is not`:            {Addr: "a:1", Peers: []string{"a:1", "b", "c:1"}},
		"at least 3s":           {Addr: "a:1", Peers: peers, Lease: time.Second},
		"not be negative":       {Addr: "a:1", Peers: peers, MaxSkew: -1},
		"TROUPE_CLUSTER_SECRET": {Addr: "a:1", Peers: peers},
		"go together":           {Addr: "a:1", Peers: peers, Secret: "long enough", CertFile: "cert.pem"},
	} {
		if _, err := c.Open(port.Host{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestANodeThatCannotFollowTheLogStopsItsWork(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		_, err := b.node.logs[1].Append(w.Context(), id, 0, []byte{replog.Format + 1}, false)
		w.must(err)
		if err := <-a.Failed(); !strings.Contains(err.Error(), "use a newer troupe") {
			w.Error(err)
		}
		if took := w.until("a stops", func() bool { return len(a.noted("abandon")) > 0 }); took > time.Second {
			w.Errorf("it took %v", took)
		}
	})
}

func TestANodeCatchesUpEachTimeThatItJoins(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		var calls atomic.Int64
		failsOnce := func() bool { return calls.Add(1) > 1 }
		go a.OnJoin(w.Context(), failsOnce)
		time.Sleep(DefaultLease)
		w.equal("the calls until one has succeeded", calls.Load(), 2)

		w.cut(a, true)
		time.Sleep(2 * DefaultLease)
		w.equal("the calls while it is cut off", calls.Load(), 2)

		w.cut(a, false)
		w.awaitUp(a, b)
		time.Sleep(DefaultLease)
		w.equal("the calls once it is back", calls.Load(), 3)
	})
}
