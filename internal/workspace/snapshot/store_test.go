package snapshot

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func anHourOn() time.Time { return time.Now().Add(time.Hour) }

func TestSameContentSameID(t *testing.T) {
	f := newFixture(t)
	f.write("a", "1", "d/b", "2", "d.txt", "3")
	first := f.take()
	f.write("a", "2", "d/e/new", "")
	f.remove("d.txt")
	second := f.take()
	f.wantChanged(first, second, "a", "d.txt", "d/e/new")
	if got, err := f.store.ChangedAmong(t.Context(), f.root, first, second, []string{"d/b", "a", "none"}); err != nil || !slices.Equal(got, []string{"a"}) {
		t.Errorf("ChangedAmong: %q, %v", got, err)
	}
	if got, err := f.store.ChangedAmong(t.Context(), f.root, first, second, nil); err != nil || got != nil {
		t.Errorf("ChangedAmong of no files: %q, %v", got, err)
	}
	f.write("a", "1", "d.txt", "3")
	f.remove("d/e")
	f.reopen()
	if f.take() != first {
		t.Error("the same files have another id")
	}
	f.wantChanged(second, first, "a", "d.txt", "d/e/new")
}

func TestWhatIsLeftOut(t *testing.T) {
	f := newFixture(t)
	f.data = f.at("data")
	f.reopen()
	f.write(".gitignore", "*.log\n!keep.log\nbuild/\n", ".git/info/exclude", "private\n")
	before := f.take()
	f.write("a.log", "", "keep.log", "", "build/x", "", "private", "", ".git/index", "", "data/journal", "",
		"nested/.git/HEAD", "", "nested/a.log", "", "sub/.gitignore", "/x", "sub/x", "", "sub/build", "",
		"large", strings.Repeat("x", maxFileSize+1), "fits", strings.Repeat("x", maxFileSize), "out", "-> "+t.TempDir())
	f.must(syscall.Mkfifo(f.at("fifo"), 0o644))
	f.wantChanged(before, f.take(), "fits", "keep.log", "nested/a.log", "out", "sub/.gitignore", "sub/build")
}

func TestTrackedFilesAreRecordedThoughTheyMatchAPattern(t *testing.T) {
	f := newFixture(t)
	f.store.now = anHourOn // The stat cache must follow the index too.
	git := func(args ...string) { f.must(exec.Command("git", append([]string{"-C", f.root}, args...)...).Run()) }
	git("init", "-q")
	f.write(".gitignore", "*.log\nbuild/\n", "d/a.log", "1", "build/kept", "1", "build/other", "1")
	f.take()
	git("add", "-f", "d/a.log", "build/kept")
	before := f.take()
	f.write("d/a.log", "22", "build/kept", "22", "build/other", "22")
	f.wantChanged(before, f.take(), "build/kept", "d/a.log")
}

func TestSkippedFilesAreNeitherChangedNorDeleted(t *testing.T) {
	f := newFixture(t)
	f.write(".gitignore", "env\n", "env", "secret", "dir/file", "1", "grows", "1")
	before := f.take()
	f.write(".gitignore", "dir/\n", "grows", strings.Repeat("x", maxFileSize+1))
	after := f.take()
	f.wantChanged(before, after, ".gitignore")
	f.wantChanged(after, before, ".gitignore")
	files := []string{"dir/file", "env", "grows"}
	if got, err := f.store.ChangedAmong(t.Context(), f.root, before, after, files); got != nil || err != nil {
		t.Errorf("ChangedAmong: %q, %v", got, err)
	}
	for _, file := range files {
		_, _ = f.restore(after, before, file), f.restore(before, after, file) // Refusing is fine.
		if _, err := os.Stat(f.at(file)); err != nil {
			t.Error(err)
		}
	}
}

// The stat cache must never show: a warm store and a fresh one agree.
func TestCacheFollowsEveryKindOfChange(t *testing.T) {
	f := newFixture(t)
	f.store.now = anHourOn // Every stamp vouches, so each change below alters a size, mode or time.
	past := time.Now().Add(-time.Hour)
	for i, change := range []func(){
		func() { f.write("d/e/a", "1", "d/b", "1", ".gitignore", "o/") },
		func() { f.write("d/e/a", "22") },
		func() { f.must(os.Chmod(f.at("d/b"), 0o755)) },
		func() { f.must(os.Chmod(f.at("d/e"), 0o700)) },
		func() { f.write("o/x", "1") },
		func() { f.remove("o"); f.write("o", "a file is not ignored") },
		func() { f.write(".gitignore", "/d/e/a") },
		func() { f.write(".gitignore", "") },
		func() { f.remove("d/e"); f.write("d/e", "-> b") },
		func() { f.remove("d/e"); f.write("d/e/a", "333") },
	} {
		change()
		for _, dir := range []string{".", "d"} {
			f.must(os.Chtimes(f.at(dir), past, past.Add(time.Duration(i)*time.Second)))
		}
		cold := newFixture(t)
		cold.root = f.root
		if cold.take() != f.take() {
			t.Errorf("change %d was missed", i)
		}
	}
}

func TestWriteWithinOneTickIsSeen(t *testing.T) {
	for _, reliable := range []bool{false, true} {
		f := newFixture(t)
		now := time.Now()
		if reliable {
			now = anHourOn()
		}
		f.store.now = func() time.Time { return now }
		f.write("a", "1")
		before := f.take()
		f.write("a", "2")
		// Make it look as if the write had left the stamp as it was.
		if n := &f.store.workspaces[f.root].top.listing.children[0]; n.stamp != (stamp{}) {
			var st unix.Stat_t
			f.must(unix.Stat(f.at("a"), &st))
			n.stamp = stampOf(&st)
		}
		if reread := f.take() != before; reread == reliable {
			t.Errorf("reliable %v: read again %v", reliable, reread)
		}
	}
}

func TestLimits(t *testing.T) {
	for name, lower := range map[string]func(*limits){
		"files": func(l *limits) { l.files = 2 },
		"bytes": func(l *limits) { l.bytes = 5 },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			usual := f.store.limits
			lower(&f.store.limits)
			f.write("a", "123", "d/b", "456")
			for range 2 { // The second time it is remembered.
				if _, err := f.store.Take(t.Context(), f.root); !errors.Is(err, ErrTooLarge) {
					t.Fatalf("got %v", err)
				}
				f.store.limits = usual
			}
			if _, err := os.Stat(f.packPath()); err == nil {
				t.Error("something was stored")
			}
			f.store.now = anHourOn
			id := f.take()
			f.remove("a", "d")
			f.must(f.restore(f.take(), id, "a", "d/b"))
		})
	}
}

func TestConcurrentTakesSeeTheirOwnWrites(t *testing.T) {
	f := newFixture(t)
	f.store.limits.open = 1
	roots := []string{f.root, t.TempDir(), t.TempDir()}
	var sessions sync.WaitGroup
	for i := range 12 {
		own, file := &fixture{TB: t, store: f.store, root: roots[i%len(roots)]}, fmt.Sprint(i)
		sessions.Go(func() {
			for round := range 5 {
				before := own.take()
				own.write(file, fmt.Sprint(round))
				if !slices.Contains(own.changed(before, own.take()), file) {
					t.Errorf("round %d of %s is missing", round, file)
				}
			}
		})
	}
	sessions.Wait()
	if n := len(f.store.workspaces); n != 1 {
		t.Errorf("%d workspaces are open", n)
	}
}

func TestBadRoots(t *testing.T) {
	f := newFixture(t)
	for _, root := range []string{"relative", f.at("missing"), f.data} {
		if _, err := f.store.Take(t.Context(), root); err == nil {
			t.Errorf("took %s", root)
		}
	}
	f.store.Close()
	if _, err := f.store.Take(t.Context(), f.root); !errors.Is(err, errClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It cannot fail for oneself.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkTake(b *testing.B) {
	for _, files := range []int{2000, 20_000} {
		f := newFixture(b)
		f.write(".gitignore", "*.log\nbuild/\n")
		for i := range files {
			f.write(fmt.Sprintf("p%d/d%d/f%d.go", i/400, i/20, i), strings.Repeat(fmt.Sprintln("line", i), 200))
		}
		var edits int
		run := func(name string, prepare func()) {
			b.Run(fmt.Sprint(files, "/", name), func(b *testing.B) {
				began := cpuTime()
				for b.Loop() {
					prepare()
					f.take()
				}
				b.ReportMetric((cpuTime()-began).Seconds()*1000/float64(b.N), "cpu-ms/op")
			})
		}
		run("first", func() {
			_ = os.Remove(f.packPath()) // The first round has none.
			f.reopen()
		})
		run("reopened", f.reopen)
		run("unchanged", func() {})
		run("edited", func() { edits++; f.write("p0/d0/f0.go", fmt.Sprint(edits)) })
	}
}
