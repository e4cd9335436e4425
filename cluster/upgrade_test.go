package cluster

import (
	"testing"
	"time"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/port"
)

func TestANodeWaitsForThoseOfAnOlderFormatAndNamesThem(t *testing.T) {
	simulate(t, func(w *world, a, _, _ *peer) {
		var seq uint64
		renewAsOld := func() {
			data := replog.Pack(member.Record{Folder: "old", State: port.Up, Time: time.Now().UnixMilli(), Lease: DefaultLease})
			data[0] = replog.Format - 1
			var err error
			seq, err = a.node.logs[0].Append(t.Context(), "old:1", seq, data, false)
			w.must(err)
		}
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
