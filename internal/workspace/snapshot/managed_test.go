package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func newClone(t testing.TB, files ...string) *checkpointed {
	origin := newFixture(t)
	origin.write(files...)
	origin.commitAll()
	return origin.clone()
}

func (c *checkpointed) wantSame(other *checkpointed) {
	c.Helper()
	if !cmp.Equal(c.files(), other.files()) {
		c.Errorf("the files differ: %.2000s", cmp.Diff(c.files(), other.files()))
	}
}

func (c *checkpointed) wantUnkept(want ...Skipped) {
	c.Helper()
	got, err := c.store.Unkept(c.Context(), c.root, c.last)
	if err != nil || !slices.Equal(got, want) {
		c.Errorf("unkept: %v, %v; want %v", got, err, want)
	}
}

func TestAWholeRootMovesToAnotherNode(t *testing.T) {
	c := newClone(t, ".gitignore", "*.log\n", "tracked.log", "1", "gone/file", "1", "same", "1")
	c.remove("gone")
	c.write("tracked.log", "22", "large", lines(maxFileSize+minChunk), "-\n\xff*", "odd", "link", "-> /nowhere",
		"locked/file", "1", "nested/a.log", "1", "nested/yarn.lock", "1", ".git/hooks/pre-push", "hook")
	c.must(os.MkdirAll(c.at("empty/too"), 0o700))
	c.must(os.Chmod(c.at("locked"), 0o555|fs.ModeSticky))
	(&fixture{TB: t, root: c.at("nested"), data: c.data}).commitAll()
	c.git("add", "large")
	c.git("commit", "-qm", "second")
	c.write("ignored.log", "1", ".git/index.lock", "", ".git/objects/ab/"+strings.Repeat("c", 38), "no object")
	c.must(syscall.Mkfifo(c.at("pipe"), 0o600))
	c.checkpoint()
	c.wantUnkept(Skipped{"pipe", Special})

	other := c.failOver()
	c.remove("ignored.log", "pipe")
	c.wantSame(other)
	all := other.contents()
	if _, locked := all["/.git/index.lock"]; locked || !strings.HasSuffix(all["/.git/hooks/pre-push"], " hook") ||
		!strings.HasSuffix(all["/.git/objects/ab/"+strings.Repeat("c", 38)], " no object") {
		t.Error("the git directory is not as it should be")
	}
	// Unlike git status, this plumbing trusts the index's stat data.
	if got := other.git("diff-files", "--name-only"); got != "gone/file\ntracked.log\n" {
		t.Errorf("git takes %q for changed", got)
	}
	for _, args := range [][]string{{"show", "HEAD:large"}, {"-C", "nested", "log", "-p"}} {
		if other.git(args...) != c.git(args...) {
			t.Errorf("git %q differs", args)
		}
	}
}

func TestUndoWorksFromCheckpointsAndLeavesGitAlone(t *testing.T) {
	c := newClone(t, "a", "1", "large", lines(maxFileSize+1))
	c.checkpoint()
	before, want := c.last, c.files()
	c.write("a", "22", "new", "1")
	c.insertLine("large", "more")
	c.git("commit", "-qam", "second")
	c.checkpoint()

	other := c.failOver()
	other.wantChanged(before, c.last, "a", "large", "new")
	diffs, err := other.store.Diff(t.Context(), other.root, before, c.last, nil, 0)
	if err != nil || len(diffs) != 3 || !strings.Contains(diffs[1].Patch, "more") {
		t.Errorf("Diff gives %d files, and %v", len(diffs), err)
	}
	other.must(other.restore(c.last, before, "a", "large", "new"))
	if !cmp.Equal(want, other.files()) || other.git("log", "-1", "--format=%s") != "second\n" {
		t.Error("the files must go back, and the commit must stay")
	}
}

func TestGitStatusChangesNoSnapshot(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		origin := newFixture(t)
		origin.write("a", "1", "dir/b", "1", "dir/c", "1")
		origin.commitAll("--object-format=" + format)
		c := origin.clone()
		for i, setUp := range [][]string{
			{"update-index", "--index-version=2"}, {"add", "-N", "."}, {"update-index", "--index-version=4"},
		} {
			c.write("new", "1")
			c.git(setUp...)
			before := c.take()
			index, _ := os.ReadFile(c.at(".git/index"))
			c.must(os.Chtimes(c.at("dir/b"), time.Time{}, time.Unix(int64(i+1), 0)))
			c.git("status")
			if now, _ := os.ReadFile(c.at(".git/index")); bytes.Equal(now, index) || c.take() != before {
				t.Errorf("%s after %q: the index must change, and the snapshot must not", format, setUp)
			}
		}
		c.write(".git/index", "DIRC of a later version")
		c.checkpoint()
		if got, _ := os.ReadFile(c.failOver().at(".git/index")); string(got) != "DIRC of a later version" {
			t.Errorf("an unreadable index became %q", got)
		}
	}
}

// wantSmallChanges changes one line of file, and then adds and commits it.
func (c *checkpointed) wantSmallChanges(file string) {
	c.Helper()
	for _, step := range []struct {
		name string
		do   func()
	}{
		{"edit", func() { c.insertLine(file, "one") }},
		{"add", func() { c.git("add", file) }},
		{"commit", func() { c.git("commit", "-qm", "one") }},
		{"edit and commit", func() { c.insertLine(file, "two"); c.git("commit", "-qam", "two") }},
		{"rename", func() { c.git("mv", file, "moved") }},
	} {
		step.do()
		size := c.checkpoint()
		c.Logf("%s: %d bytes", step.name, size)
		if size >= 4<<10 {
			c.Errorf("%s costs %d bytes", step.name, size)
		}
	}
	other := c.failOver()
	c.wantSame(other)
	other.git("fsck", "--strict")
}

func TestOneLineCostsLittle(t *testing.T) {
	for name, text := range map[string]string{
		"1 MB":       lines(1 << 20),
		"repetitive": strings.Repeat("the same line\n", 70_000),
	} {
		t.Run(name, func(t *testing.T) {
			files := []string{"a/b/c/file", text}
			for i := range 300 {
				files = append(files, fmt.Sprint("a/b/c/", i), fmt.Sprint(i))
			}
			newClone(t, files...).wantSmallChanges("a/b/c/file")
		})
	}
}

func TestWorkspacesShareTheirBase(t *testing.T) {
	c := newClone(t, "a", lines(1<<20), "dir/run", "1")
	c.take()
	if own := c.diskUse("managed/*"); own > 4<<10 {
		t.Errorf("a new workspace takes %d bytes", own)
	}
	c.must(os.Chmod(c.at("dir"), 0o700)) // as under another umask
	c.must(os.Chmod(c.at("a"), 0o600))
	if id, err := c.store.TakeBase(t.Context(), c.root, ""); id != c.base {
		t.Errorf("the base depends on the umask: %v", err)
	}

	c.reopen()
	second := c.root + "2" // It does not even exist.
	c.store.Manage(second, "repository")
	if id, err := c.store.TakeBase(t.Context(), second, "main"); id != c.base {
		t.Errorf("the base was not remembered: %v", err)
	}
	c.must(c.store.Unmanage(t.Context(), c.root))
	if has, err := c.store.Has(t.Context(), second, c.base); !has {
		t.Errorf("the base went with another workspace: %v", err)
	}
	c.must(c.store.ForgetBase(t.Context(), "repository"))
	if has, err := c.store.Has(t.Context(), second, c.base); has || err != nil || c.diskUse("*/*") > 0 {
		t.Errorf("something is left: %v", err)
	}
}

func TestWhatIsPastALimitIsNamedAndTheRestIsKept(t *testing.T) {
	c := newClone(t, "z/kept", "1")
	c.store.limits.wholeFile, c.store.limits.wholeBytes, c.store.limits.wholeFiles = 50_000, 60_000, 100
	c.write("huge", lines(50_001), "largest", lines(40_000), "smaller", lines(30_000), "z/kept", "22")
	for i := range 100 {
		c.write(fmt.Sprintf("crowd/%d/%d", i/10, i), "")
	}
	for range 2 {
		c.checkpoint()
		c.wantUnkept(Skipped{"crowd", OverLimit}, Skipped{"huge", OverLimit}, Skipped{"largest", OverLimit})
	}
	other := c.failOver()
	c.remove("crowd", "huge", "largest")
	c.wantSame(other)
	c.write("crowd/few", "", "largest", "small")
	c.checkpoint()
	c.wantUnkept()
}

func TestManyCrowdedFoldersLeaveRoomForGit(t *testing.T) {
	c := newClone(t, "a", "1")
	c.store.limits.wholeFiles = 100
	for i := range 200 {
		c.write(fmt.Sprintf("-%d/%d", i/8, i), "") // These are scanned before .git.
	}
	c.git("commit", "-qm", "second", "--allow-empty")
	c.checkpoint()
	if got := c.failOver().git("log", "--format=%s"); got != "second\nfirst\n" {
		t.Errorf("the commits are %q", got)
	}
}

func TestCheckoutFollowsNoLink(t *testing.T) {
	c := newClone(t, "dir/file", "1", "file", "1", "hard", "1")
	c.checkpoint()
	want := c.files()
	outside := newFixture(t)
	outside.write("file", "untouched", "other", "untouched")
	untouched := outside.contents()
	c.remove("dir", "file", "hard")
	c.write("dir", "-> "+outside.root, "file", "-> "+outside.at("file"), "extra", "-> "+outside.root)
	c.must(os.Link(outside.at("other"), c.at("hard")))
	c.must(c.store.Checkout(t.Context(), c.root, c.last))
	if !cmp.Equal(want, c.files()) || !cmp.Equal(untouched, outside.contents()) {
		t.Errorf("the root has %v, and outside is %v", c.files(), outside.contents())
	}
}

func TestCheckoutLeavesNoOlderVersionOfAnIgnoredFile(t *testing.T) {
	c := newClone(t, "settings", "old", "built/a", "old")
	c.git("rm", "-qr", "--cached", ".")
	c.write(".gitignore", "settings\nbuilt\n", "settings", "new", "built/a", "new")
	c.checkpoint()
	c.remove("settings", "built")
	c.wantSame(c.failOver())
}

func TestResetSparesWhatGitIgnores(t *testing.T) {
	c := newClone(t, ".gitignore", "*.o\n", "a", "1", "file", "1")
	c.checkpoint()
	c.write("new/built.o", "1")
	want := c.files()
	c.remove("file")
	c.write("a", "22", "new/source", "1", "file/in the way.o", "1")
	c.git("commit", "-qam", "by the setup")
	c.must(c.store.Reset(t.Context(), c.root, c.last))
	if !cmp.Equal(want, c.files()) || c.git("log", "--format=%s") != "first\n" {
		t.Error(cmp.Diff(want, c.files()))
	}
}

func TestABadImportStoresNothing(t *testing.T) {
	c := newClone(t, "a", "1")
	c.write("a", lines(3<<20))
	first := c.checkpoint()
	c.write("b", "1")
	c.checkpoint()
	flipped := bytes.Clone(c.chain)
	flipped[first/2] ^= 1

	other := c.origin.clone()
	for name, chain := range map[string][]byte{"cut": c.chain[:len(c.chain)-1], "flipped": flipped, "gap": c.chain[first:]} {
		_, err := other.store.Import(t.Context(), other.root, bytes.NewReader(chain))
		if err == nil || other.diskUse("managed/*") > 0 || (name == "gap" && !errors.Is(err, ErrNotFound)) {
			t.Errorf("%s: got %v, and %d bytes", name, err, other.diskUse("managed/*"))
		}
	}
}

// A commit that is made during a scan must not leave a ref without its objects.
func TestAScanGoesOnUntilGitHoldsStill(t *testing.T) {
	c := newClone(t, "a", "1")
	c.write("a", lines(flushAt*3/2))
	c.store.MinFreeBytes = 1
	var committed bool
	c.store.freeBytes = func(string) (int64, error) { // The first write comes after the folders are listed.
		if !committed {
			committed = true
			_, _ = c.tryGit("commit", "-qam", "meanwhile")
		}
		return 1 << 40, nil
	}
	c.checkpoint()
	other := c.failOver()
	other.git("fsck", "--strict")
	if got := other.git("log", "-1", "--format=%s"); got != "meanwhile\n" {
		t.Errorf("the last commit is %q", got)
	}
}
