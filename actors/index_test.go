package actors

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// freeze stalls a session's coordinator in an append, as if its node had died.
func (c chat) freeze() (thaw func()) {
	entered, thawed := make(chan struct{}), make(chan struct{})
	c.w.faults.onFirst(session.Changed{}, func(_ *persistence.Commit, write func() error) error {
		close(entered)
		<-thawed
		return write()
	})
	renamed := inBackground(func() error { return c.w.Change(context.Background(), c.id, session.Changed{Title: new("Frozen")}) })
	<-entered
	return func() {
		close(thawed)
		must(c.w.t, renamed())
	}
}

func TestListsOfJobsAndRequestsWaitForNoSession(t *testing.T) {
	long := "sleep 600 # " + strings.Repeat("<", 100<<10)
	w := start(t, script{
		"serve": calls(scripted.Use("shell", map[string]any{"command": long, "background": true})),
		"ask":   calls(shell("touch a"), shell("touch b")),
	}, configured(`"permissions":[{"action":"shell","resource":"touch *","effect":"ask"}]`))
	frozen, other := w.chat().turn("serve").prompt("ask"), w.chat().prompt("ask")
	first := frozen.asked()
	must(t, frozen.answer(first, session.Once))
	w.eventually("the second request", func() bool { return frozen.asked().ID != first.ID })
	second, others := frozen.asked(), other.asked()
	thaw := frozen.freeze()

	jobs, err := w.Jobs(w.ctx, w.dir)
	must(t, err)
	equal(t, len(jobs), 1)
	equal(t, jobs[0].Session, frozen.id)
	contains(t, jobs[0].Command, "sleep 600")
	requests, err := w.Requests(w.ctx, w.dir)
	must(t, err)
	equal(t, len(requests), 2)
	contains(t, fmt.Sprint(requests), second.ID)
	attention, err := w.Attention(w.ctx)
	must(t, err)
	equal(t, attention.More, 1)
	equal(t, attention.Sessions[0].Requests[0].ID, others.ID)

	thaw()
	frozen.interrupt(Interrupt{All: true})
	frozen.wait()
	jobs, err = w.Jobs(w.ctx, "")
	must(t, err)
	equal(t, len(jobs), 0)
}

func TestAReplayHasEachEventsOwnDirectory(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	live := c.watch()
	c.turn("one").order(Prompt{Kind: session.MoveItem, Text: t.TempDir()})
	c.turn("two").order(Prompt{Kind: session.MoveItem, Text: t.TempDir()}).turn("three")
	want := []string{w.dir}
	for _, e := range durable(live.all()) {
		want = append(want, e.Directory)
	}
	for from := range want {
		var got []string
		for e, err := range w.Log(w.ctx, c.id, LogQuery{From: uint64(from)}) {
			must(t, err)
			got = append(got, e.Directory)
		}
		equal(t, got, want[from:])
	}
}
