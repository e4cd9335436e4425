package actors

import (
	"errors"
	"testing"

	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

func (w *world) wantEmpty() {
	w.t.Helper()
	notes, err := w.parts.Store.Notes()
	must(w.t, err)
	equal(w.t, len(notes), 0)
	equal(w.t, w.titles(ListQuery{}), nil)
}

func TestDeleteInEveryState(t *testing.T) {
	cancelling := func(c chat, g *gate) {
		c.prompt("tool").w.awaitCount(&g.entered, 1)
		c.w.faults.onFirst(session.Cancelled{}, refuseAll)
		c.interrupt(Interrupt{})
		c.w.eventually("the join", c.w.retrying)
	}
	for name, test := range map[string]struct {
		state session.State
		reach func(c chat, g *gate)
	}{
		"idle":        {session.Idle, func(c chat, _ *gate) { c.turn("hi").w.passivateAll() }},
		"streaming":   {session.Running, func(c chat, _ *gate) { c.prompt("stream").untilSaid("assistant: hm") }},
		"in a tool":   {session.Running, func(c chat, g *gate) { c.prompt("tool").w.awaitCount(&g.entered, 1) }},
		"asking":      {session.Waiting, func(c chat, _ *gate) { c.prompt("ask") }},
		"retrying":    {session.Waiting, func(c chat, _ *gate) { c.prompt("retry") }},
		"cancelling":  {session.Cancelling, cancelling},
		"unknown":     {session.Unknown, func(c chat, g *gate) { c.prompt("tool").w.awaitCount(&g.entered, 1); c.w.crash() }},
		"quarantined": {session.Quarantined, func(c chat, g *gate) { cancelling(c, g); c.w.crash() }},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGate("gate")
			w := start(t, script{"stream": stalls("hm"), "tool": calls(use("gate")), "ask": calls(effect("a")), "retry": overloaded},
				g.install, askForEffects)
			c := w.chat()
			test.reach(c, g)
			c.until(test.state)
			seen := c.watch()
			deleted := inBackground(func() error { return w.Delete(w.ctx, c.id) })
			w.elapse(appendRetryDelay/5, "the deletion", c.gone)
			must(t, deleted())
			equal(t, g.cancelled.Load(), g.entered.Load())
			events := seen.all()
			equal[session.Data](t, events[len(events)-1].Data, session.Deleted{})

			w.crash()
			w.wantEmpty()
			wantErr(t, w.Delete(w.ctx, c.id), session.ErrNotFound)
			wantErr(t, errOf(w.Create(w.ctx, NewSession{ID: c.id})), session.ErrConflict)
		})
	}
}

func TestDeleteWaitsForItsDescendantsWork(t *testing.T) {
	g := newGate("gate")
	g.ignoreCancel = true
	w := start(t, script{"go": calls(use("gate"))}, g.install)
	root := w.chat()
	for range read.DefaultPage + 1 {
		w.create(NewSession{Parent: root.id})
	}
	w.create(NewSession{Parent: w.create(NewSession{Parent: root.id}).id}).prompt("go")
	w.awaitCount(&g.entered, 1)
	deleted := inBackground(func() error { return w.Delete(w.ctx, root.id) })
	w.awaitCount(&g.cancelled, 1)
	equal(t, root.gone(), false)
	wantErr(t, errOf(root.send(Prompt{Text: "late"})), session.ErrNotFound)
	wantErr(t, errOf(w.Create(w.ctx, NewSession{Parent: root.id})), session.ErrNotFound)
	g.open()
	must(t, deleted())
	w.wantEmpty()
}

func TestDeleteRacesPromptsAndNewChildren(t *testing.T) {
	w := start(t, script{"go": stalls("hm")})
	for range 30 {
		c := w.chat()
		race(t, 5, func(i int) (err error) {
			switch i {
			case 0:
				_, err = c.send(Prompt{Text: "go", Files: []session.File{{URI: "data:,note"}}})
			case 1:
				_, err = c.send(Prompt{Text: "go"})
			case 2:
				_, err = w.Create(w.ctx, NewSession{Parent: c.id})
			default:
				err = w.Delete(w.ctx, c.id)
			}
			if errors.Is(err, session.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	w.wantEmpty()
	w.eventually("the actors to stop", func() bool { return w.residents() == 0 })
}

func TestDeleteFinishesAfterACrash(t *testing.T) {
	w := start(t, script{"go": stalls("hm")})
	c := w.chat().prompt("go")
	w.create(NewSession{Parent: c.id})
	w.faults.onFirst(session.DeleteRequested{}, func(_ *persistence.Commit, write func() error) error {
		w.faults.onAppend(refuseAll)
		return inDoubt(nil, write)
	})
	wantErr(t, w.Delete(w.ctx, c.id), session.ErrUnavailable)
	w.crash()
	w.eventually("the deletion", func() bool { return len(w.titles(ListQuery{})) == 0 })
	w.wantEmpty()
}

func TestAnErasureInDoubtIsReadBack(t *testing.T) {
	w := start(t, nil)
	c := w.chat()
	seen := c.watch()
	w.faults.eraseErr.Store(&errInjected)
	must(t, w.Delete(w.ctx, c.id))
	equal(t, len(only[session.Deleted](seen.all())), 1)
}
