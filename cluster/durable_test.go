package cluster

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace/checkpoint"
	"github.com/troupe/troupe/persistence"
)

const chainID = "wsp_x"

func countersOn(j port.Journal) *record.Table[int] {
	return record.NewTable(record.NewStore(j), record.Kind[int]{Name: "counter"})
}

func checkpointsOn(j port.Journal) *checkpoint.Store {
	return checkpoint.New(checkpoint.Options{Journal: j, Records: record.NewStore(j)})
}

func zeros(size int) checkpoint.Content {
	return func(w io.Writer) error { return errOf(w.Write(make([]byte, size))) }
}

func errOf[T any](_ T, err error) error { return err }

// openChain opens the chain as its home, and adds checkpoints of these sizes.
func (w *world) openChain(j port.Journal, sizes ...int) *checkpoint.Chain {
	w.Helper()
	w.must(checkpointsOn(j).Create(w.Context(), chainID))
	c, err := checkpointsOn(j).Open(w.Context(), chainID)
	w.must(err)
	for _, size := range sizes {
		w.must(errOf(c.Append(w.Context(), nil, zeros(size))))
	}
	return c
}

// chainOn reads the chain on a node, and returns the sizes of its checkpoints.
func (w *world) chainOn(p *peer) (sizes []int64) {
	w.Helper()
	s := checkpointsOn(p.journal)
	entries, err := s.Entries(chainID)
	w.must(err)
	for _, e := range entries {
		size, err := io.Copy(io.Discard, s.Content(w.Context(), e))
		w.must(err)
		sizes = append(sizes, size)
	}
	return sizes
}

// logged returns how many messages and bytes the partitions hold.
func (w *world) logged() (messages, size int) {
	w.store.change(func() {
		for name, log := range w.store.logs {
			if !strings.HasPrefix(name, "sessions-") {
				continue
			}
			for _, m := range log {
				if m.Key != "" { // A barrier has none.
					messages++
					size += len(m.Data)
				}
			}
		}
	})
	return messages, size
}

func TestARecordThatAllNodesChangeStaysSmallInTheLog(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		w.store.change(func() { c.link.lagging = true })
		for i := range 100 {
			counters := countersOn([]*peer{a, b}[i%2].journal)
			_, _, err := counters.Create(w.Context(), "n", 0)
			w.must(errors.Join(err, errOf(counters.Update(w.Context(), "n", func(n *int) error {
				*n++
				return nil
			}))))
		}
		w.store.change(func() { c.link.lagging = false })
		r, err := countersOn(c.journal).Get("n")
		w.must(err)
		w.equal("the record on a node that has missed its history", r.Value, 100)
		messages, _ := w.logged()
		w.equal("the log has forgotten that history", messages <= 16, true)
	})
}

func TestTheLogFencesAWorkspacesFormerHome(t *testing.T) {
	const large = 1 << 20
	simulate(t, func(w *world, a, b, c *peer) {
		former := w.openChain(a.journal, 1, large)
		w.fails(errOf(checkpointsOn(b.journal).Open(w.Context(), chainID)), checkpoint.ErrStale)

		// a's clock has stood still, so it neither knows of its eviction nor of the claim.
		w.store.change(func() { a.link.lagging = true })
		w.must(b.members.EndLease(w.Context(), b.members.At("a:1")))
		w.must(errOf(b.journal.Claim(chainID)))
		w.fails(errOf(former.Append(w.Context(), nil, zeros(2))), checkpoint.ErrStale)
		chain := w.openChain(b.journal, 3)
		w.equal("the chain", w.chainOn(c), []int{1, large, 3})

		w.must(errOf(chain.Rewrite(w.Context(), nil, zeros(4))))
		w.must(errOf(chain.Append(w.Context(), nil, zeros(5))))
		w.equal("the rewritten chain", w.chainOn(c), "[4 5]")
		w.fails(c.journal.Owns(chainID), persistence.ErrFenced)
		_, size := w.logged()
		w.equal("the log has given the space back", size < large/10, true)
	})
}

func TestRecordsAndCheckpointsMoveIn(t *testing.T) {
	const large = 1 << 20
	simulate(t, func(w *world, a, _, _ *peer) {
		single := w.emptyJournal()
		w.must(errOf(w.openChain(port.SingleJournal(single), 1).Rewrite(w.Context(), nil, zeros(large))))
		_, _, err := countersOn(port.SingleJournal(single)).Create(w.Context(), "n", 7)
		w.must(err)
		w.awaitUp(w.startIn(w.TempDir(), Config{Addr: "d:1", MoveIn: true}, single))
		synctest.Wait()

		w.equal("a loop on another node is woken", slices.Contains(a.noted("committed"), "committed [] false"), true)
		records, err := countersOn(a.journal).List(record.Query{})
		w.equal("the records", []any{records, err}, "[[{n 1 7}] <nil>]")
		w.must(errOf(a.journal.Claim(chainID)))
		w.openChain(a.journal, 2)
		w.equal("the chain", w.chainOn(a), []int{large, 2})
	})
}
