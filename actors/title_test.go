package actors

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// titled starts a world with titles, whose requests get these replies in turn.
func titled(t *testing.T, replies ...scripted.Reply) (*world, *atomic.Int32) {
	var asked atomic.Int32
	return startWith(t, func(r *scripted.Request) scripted.Reply {
		if len(r.Tools) > 0 {
			return script{"stall": stalls("hm")}.reply(r)
		}
		return replies[min(int(asked.Add(1)), len(replies))-1]
	}, withAgents(`"title":{"model":"mock/other"}`, "")), &asked
}

func (c chat) title() string { return c.status().Info.Title }

func TestATitleIsShortAndOutlastsAPassingError(t *testing.T) {
	w, asked := titled(t, overloaded[0], scripted.Say("<think>hm</think>\n\"\x1b"+strings.Repeat("é", 150)+"\"\nand more"))
	c := w.chat().turn("hi")
	w.elapse(time.Second, "a title", func() bool { return c.title() != "" })
	equal(t, w.lastRequest().Model, "other")
	w.crash()
	equal(t, c.turn("more").title(), strings.Repeat("é", 99)+"…")
	w.passivateAll()
	equal(t, asked.Load(), 2)
}

func TestATitleNeverReplacesARename(t *testing.T) {
	hold := make(chan struct{})
	w, asked := titled(t, scripted.Reply{Text: []string{"Late"}, Hold: hold})
	c := w.chat().turn("hi")
	w.awaitCount(asked, 1)
	must(t, w.Change(w.ctx, c.id, session.Changed{Title: new("Mine")}))
	close(hold)
	w.passivateAll()
	equal(t, c.title(), "Mine")
}

func TestATitleThatIsCutShortComesWithTheNextTurn(t *testing.T) {
	w, asked := titled(t, stalls("Half")[0], stalls("Half")[0], scripted.Say("Whole"))
	c := w.chat().prompt("stall")
	w.awaitCount(asked, 1)
	c.interrupt(Interrupt{})
	c.wait().turn("more")
	w.awaitCount(asked, 2)
	w.crash()
	equal(t, c.title(), "")
	c.turn("again")
	w.eventually("a title", func() bool { return c.title() == "Whole" })
}
