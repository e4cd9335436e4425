package actors

import (
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// staysOutOfMemory passivates every session, and fails if sweeps bring one back.
func (w *world) staysOutOfMemory() {
	w.t.Helper()
	w.passivateAll()
	for range 3 {
		w.eventually("the sweep's timer", func() bool { return w.time.pending(upkeep.SweepInterval) })
		w.time.advance(upkeep.SweepInterval)
	}
	w.eventually("the last sweep", func() bool { return w.time.pending(upkeep.SweepInterval) })
	equal(w.t, w.residents(), 0)
}

func TestAFamilyThatWaitsForAnApprovalLeavesMemory(t *testing.T) {
	for _, background := range []bool{false, true} {
		w := start(t, script{"go": calls(delegate("fore", "background", background)), "fore": calls(delegate("grand")), "grand": calls(effect("a"))},
			nesting(`"permissions":[{"action":"effect","resource":"*","effect":"ask"}]`))
		c := w.chat().prompt("go")
		grandchild := c.child("fore").child("grand")
		request := grandchild.until(session.Waiting).Requests[0]
		w.staysOutOfMemory()

		must(t, grandchild.answer(request, session.Once))
		w.eventually("the result", func() bool { return len(c.status().Subagents) == 0 })
		equal(t, c.wait().status().Info.Outcome, session.Succeeded)
	}
}

func TestALongWaitForARetryIsSpentOutOfMemory(t *testing.T) {
	busy := scripted.Reply{Status: 429, Body: "later"}
	w := start(t, script{"go": {busy}}, configured(`"retry":{"min_delay":"100h","max_delay":"100h"}`))
	c := w.chat().prompt("go")
	c.until(session.Waiting)
	w.staysOutOfMemory()
	w.restart()
	w.elapse(time.Hour, "the next attempt", func() bool { return len(w.requests.all()) > 1 })
}
