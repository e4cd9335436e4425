package managed

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

func TestAnotherNodeRebuildsTheFilesWithoutTheOrigin(t *testing.T) {
	w := newWorld(t)
	a, b := w.newNode(), w.newNode()
	root := a.create("mkdir -p build; echo made >build/out; echo setup >>a.txt")
	a.call("echo mine >c.txt; git add .; git commit -qm second; echo kept >>b.txt; git stash -q")
	taken := a.call("rm -r b.txt build; ln -s a.txt link; echo x >run; chmod +x run; git add run; mkfifo pipe")
	w.check(len(taken.NotKept) == 1 && taken.NotKept[0].Path == "pipe", "not kept: %v", taken.NotKept)
	want := w.sh(root, describe)
	w.fails(errOf(b.Open(t.Context(), someID)), port.ErrMoved, someID)

	w.sh(w.dir, "rm -rf origin.git")
	a.loseLease()
	c := b.open()
	w.want(c.Root, describe+"; cat build/out; git fsck", want+"\nmade")
	w.check(c.Directory == root && c.Root != root && c.Rebuilds == 1, "got %+v", c)
	w.check(strings.Contains(fmt.Sprint(c.Warnings), `"pipe"`), "the warnings are %q", c.Warnings)
	w.fails(errOf(a.Checkpoint(t.Context(), someID)), port.ErrMoved, someID)
}

func TestWhatGitHasBorrowedOutlivesTheMirror(t *testing.T) {
	other := func(n *node, ref string) {
		must(n.Create(n.w.Context(), session.NewWorkspace{ID: otherID, Repository: n.w.origin, Ref: ref}))
		n.w.ok(n.Delete(n.w.Context(), otherID, true))
	}
	cutShort := func(n *node) {
		n.create("")
		must(n.mirrors.Resolve(n.w.Context(), n.origin(someID), "dev"))
	}
	for name, test := range map[string]struct {
		fill func(n *node)
		// leaves says that the checkout leaves the disk before the node is lost.
		leaves bool
	}{
		"from a deleted workspace":           {fill: func(n *node) { other(n, "dev") }},
		"from a search":                      {fill: func(n *node) { other(n, n.w.sh(n.w.origin, "git rev-parse --short main")) }},
		"from a creation that was cut short": {fill: cutShort},
		"after it has left the disk":         {fill: cutShort, leaves: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.sh(w.dir+"/person", `git tag -am note v1; git checkout -qb dev; echo three >c.txt
				git add .; git commit -qm second; git push -q ../origin.git dev v1`)
			a := w.newNode()
			test.fill(a)
			a.create("")
			a.call("git fetch -q; git merge -q origin/dev; git gc -q")
			w.check(!test.leaves || !a.sweepAfter(time.Hour), "it is still on the disk")
			w.sh(w.dir, "rm -rf origin.git")
			a.loseLease()
			w.want(w.newNode().open().Root, "git fsck; git describe --abbrev=0; git log --format=%s", "v1\nsecond\nfirst")
		})
	}
}

func TestAFailedRebuildOfIgnoredFilesIsShown(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	root := n.create("test ! -e c.txt || { rm a.txt; echo broken; false; }")
	n.call("echo new >c.txt")
	w.sh(w.dir, "rm -rf "+root)
	setup := n.open().Setup
	w.check(setup.Failure != "" && setup.Output == "broken\n", "got %+v", setup)
	w.want(root, "cat *.txt", "one\ntwo\nnew")
}

func TestWhichCopiesAreTrusted(t *testing.T) {
	reboot := func(n *node) {
		k := n.disk.readMark(someID)
		k.Boot = "earlier"
		n.w.ok(n.disk.writeMark(someID, k))
		n.start()
	}
	for name, test := range map[string]struct {
		event func(n *node)
		kept  bool
	}{
		"a crash":                        {func(n *node) { n.start() }, true},
		"a crash without caches":         {func(n *node) { n.w.sh(n.data, "rm -rf mirrors snapshots"); n.start() }, true},
		"a lapsed lease":                 {(*node).loseLease, true},
		"a power cut":                    {reboot, false},
		"a reboot that has lost nothing": {func(n *node) { reboot(n); n.open(); n.start() }, true},
		"a power cut after a sync": {func(n *node) {
			n.w.check(n.sweepAfter(restAfter), "it has left the disk")
			reboot(n)
		}, true},
		"another home": {func(n *node) {
			n.loseLease()
			other := n.w.newNode()
			other.open()
			other.loseLease()
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			n := w.newNode()
			root := n.create("")
			n.call("echo settled >a.txt")
			test.event(n)
			w.sh(root, "echo unsettled >b.txt")
			c := n.open()
			if test.kept {
				w.want(root, "cat *.txt; git log --format=%s", "settled\nunsettled\nfirst")
				w.check(c.Rebuilds == 0, "it was rebuilt")
				n.call(":")
				return
			}
			w.want(root, "cat *.txt ../.stale/*/*/b.txt", "settled\ntwo\nunsettled")
			w.check(strings.Contains(fmt.Sprint(c.Warnings), staleFolder), "the warnings are %q", c.Warnings)
		})
	}
}

func TestACheckpointIsSmallAndNeverEmpty(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	w.sh(w.dir+"/person", "seq 100000 >big.txt; chmod +x b.txt; ln -s a.txt link; git add .; git commit -qm big; git push -q ../origin.git main")
	n.create("")
	n.start().open() // The next snapshot reads every file, which the first has not.
	before := must(w.journal.Head(someID))
	n.call("git status; git log")
	w.check(must(w.journal.Head(someID)) == before, "a call that changed nothing has appended")
	bytes := n.Vitals().CheckpointBytes
	n.call("echo more >>big.txt")
	added := n.Vitals().CheckpointBytes - bytes
	w.check(0 < added && added < 2<<10, "one line took %d bytes", added)
}

func TestAFailedCheckpointCanBeRepeated(t *testing.T) {
	w := newWorld(t)
	a, b := w.newNode(), w.newNode()
	w.sh(a.create(""), "echo changed >a.txt")
	a.writesLeft.Store(0)
	w.fails(errOf(a.Checkpoint(t.Context(), someID)), session.ErrUnavailable, "")
	a.writesLeft.Store(100)
	a.call(":")
	a.loseLease()
	w.want(b.open().Root, "cat a.txt", "changed")
}

func TestADrainNamesEachWorkspaceThatLeavesUnsaved(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	for _, id := range []string{someID, otherID} {
		made := must(n.Create(t.Context(), session.NewWorkspace{ID: id, Repository: w.origin}))
		w.sh(made.Directory, "echo edited >a.txt")
	}
	n.writesLeft.Store(0)
	errs := n.Vacate(t.Context())
	w.check(len(errs) == 2, "the drain reports %v", errs)
	w.fails(errs[0], session.ErrUnavailable, someID)
	w.fails(errs[1], session.ErrUnavailable, otherID)
}

func TestAWorkspaceLeavesWithAPersonsEdits(t *testing.T) {
	for name, leave := range map[string]func(n *node){
		"Leave":                  func(n *node) { n.w.ok(n.Leave(n.w.Context(), someID)) },
		"Vacate after a restart": func(n *node) { n.w.ok(errors.Join(n.start().Vacate(n.w.Context())...)) },
		"Close":                  func(n *node) { n.Close(n.w.Context(), false); n.loseLease() },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.newNode(), w.newNode()
			w.sh(a.create(""), "echo edited >a.txt")
			held := must(a.Open(t.Context(), someID))
			w.fails(a.Leave(t.Context(), someID), session.ErrBusy, "in use")
			held.Release()
			leave(a)
			w.want(b.open().Root, "cat a.txt", "edited")
			w.check(!a.start().sweepAfter(time.Second), "the stale copy has stayed")
			w.check(a.sweepAside() == 0, "a copy with nothing new was set aside")
		})
	}
}
