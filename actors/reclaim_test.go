package actors

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

const bulkBytes = 100 << 10

// bulky has each prompt that begins with "write" replace the file "bulk" by one that no pack can compress.
func bulky(r *scripted.Request) scripted.Reply {
	if r.Step() > 0 || !strings.HasPrefix(r.Prompt(), "write") {
		return scripted.Say("done")
	}
	return scripted.Run(shell("head -c 102400 /dev/urandom > bulk"))
}

// awaitBulks waits until the packs hold n versions of that file.
func (w *world) awaitBulks(n int64) {
	w.t.Helper()
	w.eventually("the packs' size", func() bool {
		w.time.ring()
		packs, _ := filepath.Glob(filepath.Join(w.options.DataDir, "snapshots", "*.pack"))
		var size int64
		for _, pack := range packs {
			if info, err := os.Stat(pack); err == nil {
				size += info.Size()
			}
		}
		return size/bulkBytes == n && (n > 0 || len(packs) == 0)
	})
}

// discardBulk has a session write a version that is then of no use, and deletes the session.
func (w *world) discardBulk() {
	w.t.Helper()
	c := w.chat().turn("write")
	must(w.t, os.Remove(filepath.Join(w.dir, "bulk")))
	must(w.t, w.Delete(w.ctx, c.id))
}

func TestOnlyWhatSessionsNeedStays(t *testing.T) {
	w := startWith(t, bulky, checkout)
	c := w.chat().turn("write 1").turn("write 2").turn("write 3")
	info, err := w.Fork(w.ctx, c.id, c.idOf("write 3"))
	must(t, err)
	fork := chat{w: w, id: info.ID}

	c.stage("write 2")
	w.discardBulk()
	w.awaitBulks(3)
	must(t, w.CommitRevert(w.ctx, c.id))
	w.awaitBulks(2)
	must(t, w.Delete(w.ctx, c.id))

	// The fork needs them even after it has moved away, since it may come back.
	move := func(to string) {
		must(t, errOf(fork.send(Prompt{Kind: session.MoveItem, Text: to})))
		fork.wait()
	}
	move(t.TempDir())
	w.discardBulk()
	w.awaitBulks(2)
	move(w.dir)
	equal(t, fork.diff(session.DiffQuery{From: fork.idOf("write 2")}), []string{"modified bulk"})

	must(t, os.RemoveAll(w.dir))
	must(t, w.Delete(w.ctx, fork.id))
	w.awaitBulks(0)
}

func TestASnapshotStaysWhileItWaitsForTheJournal(t *testing.T) {
	w := startWith(t, bulky, checkout)
	w.write("bulk", "before")
	reached, proceed := make(chan struct{}), make(chan struct{})
	w.faults.onFirst(session.Snapshotted{}, func(_ *persistence.Commit, write func() error) error {
		close(reached)
		<-proceed
		return write()
	})
	c := w.chat().prompt("write")
	<-reached
	// The pack of another checkout shows when a pass is over.
	other := t.TempDir()
	must(t, os.CopyFS(other, os.DirFS(w.dir)))
	gone := w.create(NewSession{Directory: other}).turn("write")
	must(t, w.Delete(w.ctx, gone.id))
	w.eventually("a pass", func() bool {
		w.time.ring()
		packs, _ := w.parts.Snapshots.Packs()
		return len(packs) < 2
	})
	w.parts.Reclaim.Pause()()
	close(proceed)
	equal(t, c.wait().diff(session.DiffQuery{}), []string{"modified bulk"})
}

func TestFreeingGoesOnAfterACrashAndReadsOnlyWhatHasChanged(t *testing.T) {
	w := startWith(t, bulky, checkout)
	bystander := w.create(NewSession{Directory: t.TempDir()})
	for range 10 {
		bystander.turn("hi")
	}
	kept := w.chat().turn("write")
	w.discardBulk()
	w.awaitBulks(1)

	w.parts.Reclaim.Pause() // No pass comes before the crash.
	w.discardBulk()
	w.crash()
	w.awaitBulks(1)
	if read, all := w.faults.replayed.Load(), len(kept.log()); int(read) != all {
		t.Errorf("%d events were read, and the pack's one session has %d", read, all)
	}
}

func TestAStoppedHostFreesWhatACommandDeletes(t *testing.T) {
	w := startWith(t, bulky, checkout)
	c := w.chat().turn("write")
	w.restart(func(w *world) { w.options.Passive = true })
	must(t, w.Delete(w.ctx, c.id))
	must(t, w.Close(w.ctx))
	equal(t, w.hasSnapshots(), false)
}

func TestAForkFailsIfItsOriginLosesTheMessagesMeanwhile(t *testing.T) {
	w := startWith(t, bulky, checkout)
	c := w.chat().turn("write")
	w.faults.onFirst(session.Seeded{}, func(_ *persistence.Commit, write func() error) error {
		if err := w.Delete(w.ctx, c.id); err != nil {
			return err
		}
		return write()
	})
	wantErr(t, errOf(w.Fork(w.ctx, c.id, "")), session.ErrNotFound)
	all, err := w.List(w.ctx, session.ListQuery{})
	must(t, err)
	equal(t, len(all), 0)
}

func TestAWorkspaceKeepsOnlyWhatItsSessionsNeed(t *testing.T) {
	for name, evicted := range map[string]bool{"on the disk": false, "off the disk": true} {
		t.Run(name, func(t *testing.T) {
			w := startWith(t, bulky, configured(`"workspaces":{"idle":"10m"}`))
			git := exec.Command("sh", "-c", "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first")
			git.Dir, git.Env = w.dir, []string{"PATH=" + os.Getenv("PATH")}
			must(t, git.Run())
			made, err := w.parts.Workspaces.Create(w.ctx, session.NewWorkspace{Repository: w.dir})
			must(t, err)
			kept := w.create(NewSession{Directory: made.Directory}).turn("write")
			deleted := w.create(NewSession{Directory: made.Directory}).turn("write").turn("write").turn("write")
			onDisk := func() bool { return errOf(os.Stat(made.Directory)) == nil }
			if evicted {
				w.elapse(time.Minute, "the eviction", func() bool { return !onDisk() })
			}

			must(t, w.Delete(w.ctx, deleted.id))
			w.eventually("a chain of the kept session's version and the latest", func() bool {
				w.time.ring()
				entries, _ := w.parts.Checkpoints.Entries(made.ID)
				return len(entries) > 0 && entries[0].Size/bulkBytes == 2
			})
			equal(t, onDisk(), !evicted)
			equal(t, kept.turn("hi").diff(session.DiffQuery{From: kept.idOf("write")}), []string{"added bulk"})
		})
	}
}
