package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/uuid"

	"github.com/troupe/troupe/persistence"
)

// There are more sessions than movers, so some are erased before the last is begun.
func TestMovingInHandsEachStreamOverOnceAndOutboxesFirst(t *testing.T) {
	const sessions = 61
	simulate(t, func(w *world, a, _, _ *peer) {
		single := w.emptyJournal()
		for i := range sessions {
			outbox := commit(fmt.Sprint("webhooks_ses_", i), persistence.Head{Epoch: 1}, "notice")
			outbox.Listing.Scopes = []string{"webhooks"}
			w.must(single.Append(outbox))
			w.must(single.Append(commit(fmt.Sprint("ses_", i), persistence.Head{Epoch: 1}, "prompt")))
		}
		mover := w.startIn(w.TempDir(), Config{Addr: "d:1", MoveIn: true}, single)
		w.until("the move has ended", func() bool { return mover.journal.Live() || len(mover.Failed()) > 0 })
		if len(mover.Failed()) > 0 {
			w.Fatal(<-mover.Failed())
		}
		w.equal("the sessions", len(a.listed()), sessions)
		want := slices.Concat(slices.Repeat([]string{"moving [webhooks]"}, sessions), slices.Repeat([]string{"moving [all]"}, sessions))
		w.equal("the handovers", mover.noted("moving"), want)
	})
}

func TestMovingInGoesOnThoughAnOutboxWasEmptiedMeanwhile(t *testing.T) {
	const outbox = "webhooks_ses_x"
	simulate(t, func(w *world, a, _, _ *peer) {
		single := w.emptyJournal()
		w.must(single.Append(commit(outbox, persistence.Head{Epoch: 1}, "notice")))
		w.must(single.Append(commit(id, persistence.Head{Epoch: 1}, "prompt")))
		w.must(a.add(outbox, "notice"))
		w.must(a.journal.Erase(outbox, 1))

		// To a node that has handed nothing over, that is the cluster's own stream.
		dir, config := w.TempDir(), Config{Addr: "d:1", MoveIn: true}
		first := w.startIn(dir, config, single)
		w.equal("the refusal", <-first.Failed(),
			"move "+outbox+" into the cluster: the cluster has one of its own; move data only into a new cluster")

		crashed := w.TempDir()
		w.must(os.Mkdir(filepath.Join(crashed, "cluster"), 0o700))
		nodeFile := fmt.Appendf(nil, `{"id":%q,"handingOver":true}`, uuid.NewString())
		w.must(os.WriteFile(filepath.Join(crashed, "cluster", "node.json"), nodeFile, 0o600))
		config.Addr = "e:1"
		w.awaitUp(w.startIn(crashed, config, single))
		head, _ := a.journal.Head(outbox)
		w.equal("the session, and whether the outbox is still empty", []any{a.read(id), head.Erased}, "[prompt true]")
	})
}
