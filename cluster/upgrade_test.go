package cluster

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

// oldNode returns a function that renews the lease of "old:1", a node of an older format.
func (w *world) oldNode(via *peer) (renew func()) {
	var seq uint64
	return func() {
		data := replog.Pack(member.Record{Folder: "old", State: port.Up, Time: time.Now().UnixMilli(), Lease: DefaultLease})
		data[0] = replog.Format - 1
		var err error
		seq, err = via.node.logs[0].Append(w.Context(), "old:1", seq, data, false)
		w.must(err)
	}
}

func TestNothingIsSentToANodeOfAnOlderFormat(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		w.oldNode(a)()
		w.until("the old node is known", func() bool { return a.members.At("old:1").Alive() })
		id := "ses_"
		for a.journal.Place(id).Address != "old:1" {
			id += "x"
		}
		sent := w.loseFirst(a, func(*wire.Envelope) bool { return true })

		_, routed := a.ask(w.Context(), id, []byte("one"), port.Repeatable)
		_, forwarded := a.router.Forward(w.Context(), "old:1", nil)
		drained := a.Drain(w.Context(), port.Drain{Node: "old:1"})
		for _, err := range []error{routed, forwarded, drained} {
			if !errors.Is(err, session.ErrUnavailable) || !strings.Contains(err.Error(), "node old:1 has data format") {
				w.Errorf("the caller got %v", err)
			}
		}
		synctest.Wait()
		w.equal("what was sent", *sent, nil)
	})
}

func TestANodeWaitsForThoseOfAnOlderFormatAndNamesThem(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		renewAsOld := w.oldNode(a)
		renewAsOld()
		reader, shutOut := w.start("d:1"), w.start("e:1")
		w.store.change(func() { shutOut.link.lagging = true })
		for range 15 {
			time.Sleep(time.Second)
			renewAsOld()
		}
		for _, p := range []*peer{reader, shutOut} {
			w.equal("the records of "+p.config.Addr, a.members.At(p.config.Addr).Seq, 0)
			said := p.logs.FilterMessageSnippet("older data format").All()
			if len(said) == 0 {
				w.Fatalf("%s does not say why it waits", p.config.Addr)
			}
			w.equal("the nodes named", said[0].ContextMap()["nodes"], "[old:1]")
		}

		// The old node now dies, and its last record stays.
		w.store.change(func() { shutOut.link.lagging = false })
		w.awaitUp(a, reader, shutOut)
	})
}
