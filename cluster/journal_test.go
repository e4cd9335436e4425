package cluster

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/cluster/internal/replica"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// The stream id is in the partition idLog.
const (
	id    = "ses_x"
	idLog = "sessions-1"
)

func TestANodeCopiesOnlyWhatItServes(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		large := bytes.Repeat([]byte("large "), 100_000)
		w.must(a.add(id, "one", "two"))
		digest, err := a.journal.PutBlob(id, 0, large)
		w.must(errors.Join(err, a.add(id, "three")))
		w.equal("the list elsewhere", b.listed(), "[ses_x=three]")
		head, _ := b.localCopy.Head(id)
		w.equal("the records elsewhere", head.Next, 0)

		w.equal("the stream elsewhere", b.read(id), "one two three")
		blob, err := b.journal.Blob(id, digest)
		w.equal("the blob is whole", bytes.Equal(blob, large) && err == nil, true)
		seq, _, _ := b.journal.Lookup(id, "three")
		w.equal("a named record", seq, 2)

		w.must(a.add(id, "four"))
		synctest.Wait()
		head, _ = b.localCopy.Head(id)
		w.equal("the records of a stream that was served", head.Next, 4)
	})
}

func TestListsWaitForWhatWasAcknowledged(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.store.change(func() { b.link.lagging = true })
		w.must(errors.Join(a.add(id, "one"), a.add("approvals", "saved")))
		time.AfterFunc(time.Second, func() { w.store.change(func() { b.link.lagging = false }) })
		w.equal("the list", b.listed(), "[approvals=saved ses_x=one]")
	})
}

func TestTheStoreRefusesAStaleOwner(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.must(a.add(id, "one"))
		_, err := b.journal.Claim(id)
		w.fails(err, port.ErrMoved)

		// a's clock has stood still, so it neither knows of its eviction nor of the claim.
		w.store.change(func() { a.link.lagging = true })
		w.must(b.members.EndLease(w.Context(), b.members.At("a:1")))
		here, err := b.journal.Claim(id)
		w.must(errors.Join(err, a.journal.Owns(id)))
		w.equal("the last commit was made here", here, false)
		if a.add(id, "stale") == nil {
			w.Error("a stale owner's append was acknowledged")
		}
		w.must(b.add(id, "two"))
		w.equal("the stream", b.read(id), "one two")
	})
}

func TestANodeThatIsNotTheOwnerCannotAppend(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.must(a.add(id, "one"))
		synctest.Wait()
		w.fails(b.add(id, "two"), persistence.ErrFenced)
		w.fails(b.journal.Owns(id), persistence.ErrFenced)
		w.must(a.journal.Release(id))
		w.fails(a.add(id, "two"), persistence.ErrFenced)
		synctest.Wait()
		_, err := b.journal.Claim(id)
		w.must(errors.Join(err, b.add(id, "two")))
	})
}

// doubtNext has fail take the next append of the stream over.
func (w *world) doubtNext(p *peer, fail func(land func() (uint64, error)) error) {
	w.store.change(func() {
		p.link.intercept = func(key string, land func() (uint64, error)) (uint64, error) {
			if key != id {
				return land()
			}
			w.store.change(func() { p.link.intercept = nil })
			return 0, fail(land)
		}
	})
}

func TestAnAppendInDoubtCannotLandOnceItIsSettled(t *testing.T) {
	for name, before := range map[string][]string{"first": nil, "later": {"one"}} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world, a, _, _ *peer) {
				for _, record := range before {
					w.must(a.add(id, record))
				}
				var late func() (uint64, error)
				w.doubtNext(a, func(land func() (uint64, error)) error { late = land; return context.DeadlineExceeded })
				w.fails(a.add(id, "lost"), session.ErrUnavailable)
				w.must(a.journal.Settle(id))
				_, err := late()
				w.fails(err, broker.ErrMismatch)
				w.must(a.add(id, "two"))
				w.equal("the stream", a.read(id), strings.Join(append(before, "two"), " "))
			})
		})
	}
}

func TestAnAppendWhoseAnswerWasLostIsFoundAndNotRepeated(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		w.doubtNext(a, func(land func() (uint64, error)) error {
			_, _ = land()
			return errors.Join(broker.ErrMismatch, broker.ErrDoubt)
		})
		w.must(a.add(id, "one"))
		w.equal("the stream", a.read(id), "one")
	})
}

func TestAnyNodeAppendsToASharedStreamInTurn(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.must(errors.Join(a.add("approvals", "one"), b.add("approvals", "two")))
		w.fails(a.journal.Append(commit("approvals", persistence.Head{Next: 1}, "late")), persistence.ErrSequence)
		w.equal("the stream", a.read("approvals"), "one two")
	})
}

func TestAnErasureLeavesOnlyATombstone(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		w.must(errors.Join(a.add(id, "secret"), a.add(id, "more")))
		w.equal("the stream", b.read(id), "secret more")
		w.must(a.journal.Erase(id, 1))
		for _, p := range []*peer{a, b, c} {
			w.equal("the list", p.listed(), "[]")
			w.fails(p.journal.Replay(id, 0, nil), persistence.ErrErased)
		}
		w.equal("the news", c.noted("committed"), "[committed [secret] false committed [more] false committed [] true]")
		w.store.change(func() {
			w.equal("the log holds the content", slices.ContainsFunc(w.store.logs[idLog],
				func(m broker.Message) bool { return bytes.Contains(m.Data, []byte("secret")) }), false)
		})

		w.fails(b.add(id, "again"), persistence.ErrErased)
		revival := commit(id, persistence.Head{Epoch: 2}, "anew")
		revival.Revive = true
		w.must(b.journal.Append(revival))
		w.equal("the revived stream", a.read(id), "anew")
	})
}

func TestAHoleInTheLogIsNeverServed(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		_, err := a.journal.PutBlob(id, 0, []byte("lost"))
		w.must(errors.Join(err, a.add(id, "one"), a.add("ses_y", "other")))
		synctest.Wait()
		w.store.change(func() {
			w.store.logs[idLog] = slices.DeleteFunc(w.store.logs[idLog], func(m broker.Message) bool { return bytes.Contains(m.Data, []byte("lost")) })
		})
		w.fails(b.journal.Replay(id, 0, nil), persistence.ErrCorrupt)
		w.equal("another stream", b.read("ses_y"), "other")
	})
}

func TestDeltasFollowTheCommitBeforeThem(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.store.change(func() { b.link.lagging = true })
		w.must(a.add(id, "one"))
		a.broadcast.Deltas([]session.Event{{Session: id, Data: session.Delta{Text: "delta"}}})
		w.must(a.add(id, "two"))
		w.store.change(func() { b.link.lagging = false })
		synctest.Wait()
		for _, p := range []*peer{a, b} {
			w.equal("the news", p.noted("committed", "deltas"), "[committed [one] false deltas delta committed [two] false]")
		}
	})
}

func TestARestartedNodeHasItsCopyAndAWipedOneRebuildsIt(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		for range 300 { // enough for a saved cursor
			w.must(a.add(id, "r"))
		}
		want := a.read(id)
		w.kill(a)
		w.kill(b)
		a, b = w.startIn(a.dir, a.config, w.emptyJournal()), w.start("b:1")
		if took := w.until("a is back", func() bool { return a.Ready() == nil }); took > time.Second {
			w.Errorf("a node with its data folder waited %v", took)
		}
		if took := w.until("b is back", func() bool { return b.Ready() == nil }); took < DefaultLease-time.Second {
			w.Errorf("a node with a new data folder ended its address's lease after %v", took)
		}
		for _, p := range []*peer{a, b, c} {
			w.equal("the stream", p.read(id), want)
		}
		w.equal("old commits as news", a.noted("committed"), "[]")
	})
}

func TestAFolderOfAnotherClusterIsRefused(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		w.kill(a)
		other := &world{T: w.T, store: newStore("two")}
		if err := <-other.startIn(a.dir, a.config, w.emptyJournal()).Failed(); !strings.Contains(err.Error(), "another cluster") {
			w.Error(err)
		}
	})
}

func TestMovingInGoesOnAfterACrash(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		single := w.emptyJournal()
		digest, err := single.PutBlob(id, 1, []byte("blob"))
		w.must(errors.Join(err, single.Append(commit(id, persistence.Head{Epoch: 1}, "one", "two")),
			single.Append(commit(id, persistence.Head{Epoch: 2, Next: 2}, "three")), single.Erase("ses_gone", 1)))
		dir := w.TempDir()
		if _, err := openFiles(Config{}, port.Host{Dir: dir, Single: single, Logger: a.logger}); err == nil || !strings.Contains(err.Error(), "--move-in") {
			w.Errorf("a folder with sessions was taken unasked: %v", err)
		}

		// The first run gets as far as the blob and one commit.
		config := Config{Addr: "d:1", MoveIn: true}
		first := w.open(dir, config, single)
		appends := 0
		first.link.intercept = func(key string, land func() (uint64, error)) (uint64, error) {
			if key != id {
				return land()
			}
			appends++
			if appends > 2 {
				return 0, errors.New("the power is cut")
			}
			return land()
		}
		first.Start()
		if err := <-first.Failed(); err == nil {
			t.Fatal("the move has not failed")
		}
		w.kill(first)
		_, err = a.journal.Claim(id)
		w.fails(err, replica.ErrMovingIn)
		w.equal("the list", a.listed(), "[]")
		w.awaitUp(w.startIn(dir, config, single))

		w.equal("the stream", a.read(id), "one two three")
		w.equal("the list", a.listed(), "[ses_x=three]")
		blob, _ := a.journal.Blob(id, digest)
		seq, _, _ := a.journal.Lookup(id, "three")
		gone, _ := a.journal.Head("ses_gone")
		left, _ := single.Head(id)
		w.equal("the blob, a name, a tombstone and the old stream", []any{string(blob), seq, gone.Erased, left.Erased}, "[blob 2 true true]")
	})
}

func TestACopyNamesTheEndOfEachChainForAScrub(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		w.must(a.add(id, "one"))
		w.must(a.add(id, "two"))
		w.equal("the stream", b.read(id), "one two")
		for i := range replica.Partitions {
			want := map[string]uint64{}
			if replica.PartitionName(i) == idLog {
				want[id] = a.journal.Position(id)
			}
			ends, err := replica.Applied(b.localCopy, replica.PartitionName(i))
			w.must(err)
			w.equal(replica.PartitionName(i), ends, want)
		}
	})
}
