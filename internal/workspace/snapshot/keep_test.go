package snapshot

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"
)

func (f *fixture) keep(since time.Time, ids ...string) int64 {
	f.Helper()
	freed, err := f.store.Keep(f.Context(), f.root, ids, since)
	f.must(err)
	return freed
}

func (f *fixture) wantKept(want bool, ids ...string) {
	f.Helper()
	for i, id := range ids {
		if has, err := f.store.Has(f.Context(), f.root, id); has != want || err != nil {
			f.Errorf("snapshot %d: kept %v, %v", i, has, err)
		}
	}
}

// takeVersion takes a snapshot that has 100 KB of its own.
func (f *fixture) takeVersion(n int) string {
	f.write("dir/file", lines(100_000+n))
	return f.take()
}

func TestKeepFreesTheRest(t *testing.T) {
	f := newFixture(t)
	f.write("constant", "1")
	first, second, third := f.takeVersion(1), f.takeVersion(2), f.takeVersion(3)
	before := f.diskUse("*")
	f.must(os.WriteFile(f.packPath()+".new", []byte("left by a crash"), 0o600))
	if freed := f.keep(anHourOn(), first, "unknown"); freed < 190_000 || f.diskUse("*") != before-freed {
		t.Errorf("freed %d of %d bytes, and %d are left", freed, before, f.diskUse("*"))
	}
	f.wantKept(false, second, third)
	f.store.now = anHourOn // What the last scan has cached is gone from the pack.
	f.take()
	f.keep(anHourOn().Add(time.Hour), first)
	f.wantKept(true, f.take())
	f.reopen()
	f.wantKept(true, first, third)
	f.must(f.restore(third, first, "dir/file"))
	f.keep(anHourOn())
	if f.diskUse("*") != 0 {
		t.Error("a pack with nothing to keep is still there")
	}
}

func TestKeepSparesWhatIsNotOnRecordYet(t *testing.T) {
	f := newFixture(t)
	now := time.Now()
	f.store.now = func() time.Time { return now }
	tick := func() time.Time { now = now.Add(time.Minute); return now }
	again, old := f.takeVersion(1), f.takeVersion(2)
	tick()
	release := f.store.Hold(f.root)
	f.takeVersion(1) // This stores no new object.
	f.keep(tick())
	f.wantKept(false, old)
	f.wantKept(true, again)

	looked := tick()
	release()
	f.keep(looked)
	f.wantKept(true, again)
	f.keep(tick())
	f.wantKept(false, again)
}

func TestKeepBesideTakes(t *testing.T) {
	f := newFixture(t)
	done := make(chan struct{})
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for {
			if _, err := f.store.Keep(t.Context(), f.root, nil, time.Now()); err != nil {
				t.Error(err)
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	for i := range 30 {
		release := f.store.Hold(f.root)
		f.write(fmt.Sprint("small", i), "1")
		f.wantKept(true, f.takeVersion(i%3), f.takeVersion(i%4))
		release()
	}
	close(done)
	keeper.Wait()
}

func TestKeepInACluster(t *testing.T) {
	single := newFixture(t)
	single.write(".git/HEAD", "ref: refs/heads/main\n")
	_, moved := single.takeVersion(1), single.takeVersion(2)
	single.store.Close()
	a, b := single.node("a", single.data), single.node("b", t.TempDir())
	a.must(a.store.Share(a.root))
	_, ofA, ofB := a.takeVersion(3), a.takeVersion(4), b.takeVersion(5)
	b.wantChanged(moved, ofA, "dir/file") // It remembers where these lie.

	if freed := a.keep(anHourOn(), moved, ofA); freed < 190_000 {
		t.Errorf("freed only %d bytes", freed)
	}
	b.must(b.restore(ofB, ofA, "dir/file"))
	b.must(b.restore(ofA, moved, "dir/file"))
	a.must(a.restore(moved, ofB, "dir/file"))
}

func TestForgetOthers(t *testing.T) {
	listed := newFixture(t)
	another := func() *fixture { return &fixture{TB: t, store: listed.store, root: t.TempDir()} }
	gone, held := another(), another()
	defer held.store.Hold(held.root)()
	ofListed, ofGone, ofHeld := listed.takeVersion(1), gone.takeVersion(1), held.takeVersion(1)
	if freed, err := listed.store.ForgetOthers(t.Context(), []string{listed.root}, anHourOn()); freed < 90_000 {
		t.Errorf("freed %d bytes: %v", freed, err)
	}
	listed.wantKept(true, ofListed)
	held.wantKept(true, ofHeld)
	gone.wantKept(false, ofGone)
	gone.wantKept(true, gone.take())
}
