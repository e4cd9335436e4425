package managed

import (
	"testing"
	"time"
)

func TestAnIdleWorkspaceLeavesTheDiskAndComesBack(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	root := n.create("mkdir -p build/read-only; touch build/read-only/f; chmod a-w build/read-only")
	w.check(n.sweepAfter(59*time.Minute), "it has left early")
	held := must(n.Open(t.Context(), someID))
	w.check(n.sweepAfter(time.Hour), "it has left while it was held")
	held.Release()
	w.setUse(Use{Sessions: 1, Working: []string{"ses_1"}})
	w.check(n.sweepAfter(time.Hour), "it has left under a job")
	w.setUse(Use{Sessions: 1})
	n.call("mkfifo pipe")
	w.check(n.sweepAfter(time.Hour), "it has left with a file that no checkpoint keeps")
	n.call("rm pipe; git worktree add -q build/side; git worktree add -q kept")
	w.check(n.sweepAfter(time.Hour), "it has left with a worktree in an ignored folder")
	w.sh(root, "git worktree remove build/side; echo edited >a.txt")
	w.check(n.sweepAfter(time.Hour), "it has left while a person was editing")
	w.check(!n.sweepAfter(time.Hour), "it has stayed")
	w.want(n.data, "find workspaces snapshots/managed -type f", "")

	w.check(n.open().Rebuilds == 1, "the rebuild is not counted")
	w.want(root, "cat a.txt; ls build/read-only", "edited\nf")
	w.check(n.start().sweepAfter(0) && !n.sweepAfter(time.Hour), "an earlier host's copy has not left in its time")
}

func TestAShortDiskHastensThat(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	n.create("")
	w.check(n.sweepAfter(shortIdle), "it has left a disk with room")
	n.free.Store(uint64(n.config.Limits.MinFreeBytes) + 1)
	w.check(!n.sweepAfter(0), "it has stayed on a short disk")
	n.open()
	w.pass(urgentIdle)
	w.ok(errOf(n.Copy(t.Context(), someID, "", otherID)))
	w.check(n.disk.has(someID), "a copy has evicted its source")
	w.pass(urgentIdle)
	w.ok(n.makeRoom(t.Context()))
	w.check(n.Vitals().OnDisk == 0, "no room was made")
}

func TestUnusedMirrorsAndDeletedCopiesAreFreed(t *testing.T) {
	const age, files = "touch -t 200001010000 mirrors/*", "find mirrors snapshots workspaces -type f | head -1"
	w := newWorld(t)
	a, b := w.newNode(), w.newNode()
	root := a.create("")
	w.sh(a.data, age)
	a.start().sweepAfter(0)
	w.want(root, "git log --format=%s", "first")

	w.sh(root, "echo unsaved >a.txt")
	a.loseLease()
	w.ok(b.Delete(t.Context(), someID, false))
	a.sweepAfter(0)
	a.wantNothing()
	w.want(a.data, files, "")
	w.check(!a.sweep(t.Context()), "a node with nothing goes on sweeping")
}

func TestSnapshotsThatNoSessionNeedsAreFreed(t *testing.T) {
	w := newWorld(t)
	a, b := w.newNode(), w.newNode()
	a.create("")
	needed := a.call("echo needed >a.txt").Snapshot
	w.snapshots = []string{needed, "of another workspace"}
	w.setUse(Use{Sessions: 1})
	held := must(a.Open(t.Context(), someID))
	a.call("head -c 2000000 /dev/urandom >large")
	a.call("rm large; echo last >a.txt")
	size := func() (total int64) {
		for _, e := range must(a.o.Checkpoints.Entries(someID)) {
			total += e.Size
		}
		return total
	}
	w.ok(a.withFiles(t.Context(), someID, a.compact))
	w.check(size() > minGarbage, "a snapshot was freed that a session may be about to journal")
	held.Release()
	a.sweepAfter(restAfter)
	w.check(size() < minGarbage, "the chain still has %d bytes", size())
	a.loseLease()
	root := b.open().Root
	w.want(root, "cat a.txt", "last")
	w.check(must(b.o.Snapshots.Has(t.Context(), root, needed)), "a session's snapshot is gone")
}
