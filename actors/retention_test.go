package actors

import (
	"slices"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
)

func TestRetentionDeletesOnlyTreesThatAreAllAtRest(t *testing.T) {
	g := newGate("gate")
	w := start(t, script{"tool": calls(use("gate")), "ask": calls(question), "job": calls(shell("sleep 600 >/dev/null 2>&1 &"))}, g.install)
	childOf := func(parent chat) chat { return w.create(NewSession{Parent: parent.id}) }
	unknown := w.chat().prompt("tool")
	w.awaitCount(&g.entered, 1)
	w.crash()
	unknown.until(session.Unknown)

	old := w.chat().turn("hi")
	expired := []chat{old, childOf(childOf(old)).turn("hi"), w.chat()}
	live, young, pending, asking := w.chat(), w.chat(), w.chat(), w.chat().prompt("ask")
	asking.asked()
	must(t, errOf(pending.send(Prompt{Text: "later", AdmitOnly: true})))
	kept := []chat{unknown, live, childOf(live), childOf(childOf(live)).prompt("tool"), young, pending, childOf(pending), asking, w.chat().turn("job")}
	w.awaitCount(&g.entered, 2)
	w.time.advance(time.Second)
	before := w.now()
	kept = append(kept, childOf(young), w.chat())

	w.eventually("the deletions", func() bool {
		must(t, w.parts.Retention.Expire(w.ctx, before))
		return !slices.ContainsFunc(expired, func(c chat) bool { return !c.gone() })
	})
	equal(t, slices.IndexFunc(kept, chat.gone), -1)
	// Each decides for itself too, in case it was given work after its tree was looked at.
	for _, c := range []chat{kept[3], live, kept[len(kept)-1]} {
		wantErr(t, errOf(op.Ask(w.ctx, w.parts.Sessions, c.id, op.Expire{Before: before})), session.ErrBusy)
	}
}

func TestRetentionIsOffUnlessItIsSet(t *testing.T) {
	w := start(t, nil)
	c := w.chat().turn("hi")
	w.time.advance(1000 * time.Hour)
	w.parts.Retention.Run(w.ctx) // It returns, with nothing to do.
	equal(t, c.gone(), false)

	w.restart(configured(`"retention":{"max_age":"1h"}`))
	w.eventually("the first pass", c.gone)
	w.elapse(upkeep.MaxRetentionPause, "a later pass", w.chat().gone)
}
