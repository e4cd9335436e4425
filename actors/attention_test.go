package actors

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/family"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

var fleet = flag.Int("fleet", 100, "measure the console's queries among this many sessions")

// wantAttention checks the states of the sessions that need a person.
func (w *world) wantAttention(want map[string]session.State) {
	w.t.Helper()
	a, err := w.Attention(w.ctx)
	must(w.t, err)
	got := map[string]session.State{}
	for _, s := range a.Sessions {
		got[s.Info.ID] = s.State
	}
	equal(w.t, got, want)
	equal(w.t, a.More, 0)
}

func TestAttentionFollowsHoldsAndStuckCancels(t *testing.T) {
	stuck := newGate("stuck")
	stuck.ignoreCancel = true
	w := start(t, script{"go": calls(use("stuck"))}, stuck.install)
	w.chat().turn("idle")
	resumed, prompted, cancelled := w.chat().prompt("go"), w.chat().prompt("go"), w.chat().prompt("go")
	w.awaitCount(&stuck.entered, 3)
	cancelled.interrupt(Interrupt{})
	w.awaitCount(&stuck.cancelled, 1)
	w.wantAttention(map[string]session.State{})
	w.elapse(time.Hour, "a stuck cancel", func() bool { return cancelled.status().Stuck })
	w.wantAttention(map[string]session.State{cancelled.id: session.Cancelling})

	w.faults.onAppend(refuseAll)
	stuck.open()
	w.crash()
	resumed.until(session.Unknown)
	prompted.until(session.Unknown)
	cancelled.until(session.Quarantined)
	w.restart()
	w.wantAttention(map[string]session.State{resumed.id: session.Unknown, prompted.id: session.Unknown, cancelled.id: session.Quarantined})

	resumed.resume().wait()
	prompted.turn("again")
	_, err := w.Resume(w.ctx, cancelled.id, true) // It starts no turn.
	must(t, err)
	must(t, w.parts.Store.List(persistence.ListQuery{Scope: store.HeldSessions}, func(info session.Info) bool {
		t.Errorf("%s is still listed as held", info.ID)
		return true
	}))
}

func TestAFloodOfRequestsHidesNoPause(t *testing.T) {
	w := start(t, script{"go": calls(effect("x"))})
	for range family.MaxAttentionPerKind + 2 {
		w.create(NewSession{Rules: []session.Rule{{Action: "*", Resource: "*", Effect: session.Ask}}}).prompt("go").asked()
	}
	paused := w.chat()
	must(t, w.SetBudget(w.ctx, paused.id, &session.Budget{Steps: 1}))
	paused.prompt("go").until(session.Waiting)

	a, err := w.Attention(w.ctx)
	must(t, err)
	equal(t, []int{len(a.Sessions), a.More, len(a.Sessions[0].Requests)}, []int{family.MaxAttentionPerKind + 1, 2, 1})
	equal(t, a.Sessions[family.MaxAttentionPerKind].Paused.Session, paused.id)
}

// With -v and a large -fleet, this also shows how long the queries take.
func TestAFleetsQueries(t *testing.T) {
	const writers = 100
	w, ctx := start(t, script{}, func(w *world) { w.deps.FS = nil }), context.Background()
	var filling sync.WaitGroup
	for writer := range writers {
		filling.Go(func() {
			for i := writer; i < *fleet; i += writers {
				if _, err := w.Create(ctx, NewSession{Directory: w.dir, Title: fmt.Sprint("Fix the test of package ", i)}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()
	w.ctx = ctx // The world's own has a deadline.
	w.restart()
	measure := func(what string, query func() error) {
		best := time.Hour
		for range 3 {
			began := time.Now()
			must(t, query())
			best = min(best, time.Since(began))
		}
		t.Logf("%s: %v", what, best)
	}
	measure("attention", func() error { return errOf(w.Attention(ctx)) })
	for search, wantAny := range map[string]bool{"": true, "package 7": true, "nothing": false} {
		measure(fmt.Sprintf("a page of %q", search), func() error {
			page, err := w.List(ctx, ListQuery{Search: search})
			equal(t, len(page) > 0, wantAny)
			return err
		})
	}
}
