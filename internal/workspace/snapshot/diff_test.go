package snapshot

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

func (f *fixture) diff(from, to string, only []string, contextLines int) []session.FileDiff {
	f.Helper()
	diffs, err := f.store.Diff(f.Context(), f.root, from, to, only, contextLines)
	f.must(err)
	return diffs
}

func TestDiff(t *testing.T) {
	f := newFixture(t)
	f.write("r.txt", "v3\n", "binary", "\x00")
	before := f.take()
	f.write("r.txt", "v1\n", "new.txt", "one\nthree\n")
	f.remove("binary")
	after := f.take()
	want := []session.FileDiff{
		{File: "binary", Status: "deleted"},
		{File: "new.txt", Status: "added", Additions: 2, Patch: "diff --git a/new.txt b/new.txt\nnew file mode 100644\n" +
			"index 0000000..4c7442b\n--- /dev/null\n+++ b/new.txt\n@@ -0,0 +1,2 @@\n+one\n+three\n"},
		{File: "r.txt", Status: "modified", Additions: 1, Deletions: 1, Patch: "diff --git a/r.txt b/r.txt\n" +
			"index 29ef827..626799f 100644\n--- a/r.txt\n+++ b/r.txt\n@@ -1 +1 @@\n-v3\n+v1\n"},
	}
	if diff := cmp.Diff(want, f.diff(before, after, nil, 3)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(want[2:], f.diff(before, after, []string{"r.txt", "none"}, 3)); diff != "" {
		t.Error(diff)
	}
	if got := f.diff(before, after, []string{}, 3); len(got) > 0 {
		t.Errorf("of no files: %v", got)
	}
}

func TestManyChangesAreCountedOneByOne(t *testing.T) {
	f := newFixture(t)
	var text strings.Builder
	for i := range 3000 {
		fmt.Fprintln(&text, "line", i)
	}
	f.write("long", text.String())
	before := f.take()
	f.write("long", strings.ReplaceAll(text.String(), "7\n", "x\n"))
	if d := f.diff(before, f.take(), nil, 3)[0]; d.Additions != 300 || d.Deletions != 300 {
		t.Errorf("300 of 3,000 lines: +%d -%d", d.Additions, d.Deletions)
	}
}

func TestGitAppliesThePatches(t *testing.T) {
	for seed, contextLines := range []int{0, 1, 3, math.MaxInt} {
		f := newFixture(t)
		random := rand.New(rand.NewPCG(uint64(seed), 0))
		fill := func(changes int) {
			for file := range 20 {
				var text strings.Builder
				for line := range 40 {
					copies := 1
					if random.IntN(40) < changes {
						copies = 2 * random.IntN(2)
					}
					text.WriteString(strings.Repeat(fmt.Sprintln(line), copies))
				}
				f.write(fmt.Sprint("text", file), text.String())
			}
		}
		fill(0)
		f.write("gone", "1\n", "mode", "1\n", "a b\"\n", "1\n", "c d", "no end")
		before := f.take()
		fill(4)
		f.remove("gone")
		f.write("empty", "", "a b\"\n", "2\n", "c d", "still none", "link", "-> mode")
		f.must(os.Chmod(f.at("mode"), 0o755))
		after := f.take()
		var patch strings.Builder
		for _, d := range f.diff(before, after, nil, contextLines) {
			patch.WriteString(d.Patch)
		}
		f.must(f.restore(after, before, f.changed(before, after)...))
		git := exec.Command("sh", "-c", "umask 022; git apply --unidiff-zero")
		git.Dir, git.Stdin = f.root, strings.NewReader(patch.String())
		git.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CEILING_DIRECTORIES=" + f.at("..")}
		if output, err := git.CombinedOutput(); err != nil {
			t.Fatalf("context %d: %v: %s", contextLines, err, output)
		}
		if left := f.diff(after, f.take(), nil, 3); len(left) > 0 {
			t.Errorf("context %d: the patch missed %v", contextLines, left[0])
		}
	}
}

func TestPatchLimits(t *testing.T) {
	f := newFixture(t)
	before := f.take()
	f.write("a", strings.Repeat("x", maxPatch))
	const fit = maxPatches / maxPatch
	for i := range fit + 1 {
		f.write(fmt.Sprint("b", i), strings.Repeat("x", maxPatch-1000))
	}
	for i, d := range f.diff(before, f.take(), nil, 3) {
		if want := i > 0 && i <= fit; (d.Patch != "") != want || d.Additions != 1 {
			t.Errorf("%s: %d bytes of patch, %d additions", d.File, len(d.Patch), d.Additions)
		}
	}
}
