//go:build slow

package managed

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// crashEverywhere runs work with one more write allowed each time, and after each crash recovers.
func crashEverywhere(n *node, prepare func(), work func() error, recoverFrom func()) {
	for writes := int64(0); ; writes++ {
		prepare()
		n.writesLeft.Store(writes)
		if work() == nil {
			n.w.check(writes > 3, "it took only %d writes", writes)
			return
		}
		n.start()
		recoverFrom()
	}
}

func TestACrashedCreationIsErased(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	crashEverywhere(n, func() {}, func() error { return errOf(n.Create(t.Context(), w.request(""))) }, func() {
		w.check(len(must(n.List(t.Context(), session.WorkspaceQuery{}))) == 0, "it is listed")
		n.sweepAfter(claimGrace)
		n.wantNothing()
	})
}

func TestACrashedCreationCanBeRepeated(t *testing.T) {
	const setup = "echo setup >>a.txt"
	w := newWorld(t)
	n := w.newNode()
	crashEverywhere(n, func() {}, func() error { return errOf(n.Create(t.Context(), w.request(setup))) }, func() {
		w.want(n.create(setup), "cat a.txt", "one\nsetup")
		w.ok(n.Delete(t.Context(), someID, false))
		n.wantNothing()
	})
}

func TestACrashedDeletionFinishes(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	crashEverywhere(n, func() { n.create("") }, func() error { return n.Delete(t.Context(), someID, false) }, func() {
		n.sweepAfter(0)
		if n.Check(n.disk.Root(someID)) == nil {
			w.want(n.open().Root, "cat a.txt", "one")
			return
		}
		n.wantNothing()
	})
}
