package vcs

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/exec/keeper"
	"github.com/troupe/troupe/internal/workspace"
)

// checkout runs a script in a new repository, with c as a command that commits.
func checkout(t *testing.T, script string) Checkout {
	t.Helper()
	dir := t.TempDir()
	t.Setenv("HOME", t.TempDir())
	sh(t, dir, "git init -qb main; c() { git add -A; git -c user.name=t -c user.email=t@example.com commit -qm m; }; "+script)
	l, err := workspace.Resolve(dir)
	if err != nil {
		t.Fatal(err)
	}
	executor := keeper.New(keeper.Options{})
	t.Cleanup(func() { executor.Close() })
	return Checkout{Location: l, Executor: executor}
}

func sh(t *testing.T, dir, script string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func shows(t *testing.T, l Checkout, q Query, want string) {
	t.Helper()
	diffs, err := Diff(t.Context(), l, q)
	var got string
	for _, d := range diffs {
		got += fmt.Sprintf("%s %s +%d -%d;", d.File, d.Status, d.Additions, d.Deletions)
	}
	if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
		t.Errorf("%+v: got %q, %v, want %q", q, got, err, want)
	}
}

func TestComparisons(t *testing.T) {
	l := checkout(t, `echo a >'a "b'; echo g >gone; echo log >.gitignore; c; git checkout -qb topic; mkdir sub; echo s >sub/s; c
		echo ++ >'a "b'; rm gone; echo x >log; printf 'x\ny' >'sub/new	é'; ln -s log link; printf '\0' >zero`)
	const work = "a \"b modified +1 -1;gone deleted +0 -1;link added +1 -0;sub/new\té added +2 -0;"
	shows(t, l, Query{}, work+"zero added +0 -0;")
	shows(t, l, Query{FromBase: true}, work+"sub/s added +1 -0;zero added +0 -0;")
	shows(t, l, Query{FromBase: true, ToHead: true, Base: "main"}, "sub/s added +1 -0;")
	for _, base := range []string{"absent", "--all", "a\x00", strings.Repeat("a", maxRevision+1)} {
		shows(t, l, Query{FromBase: true, Base: base}, "names no commit")
	}
	l.Directory += "/sub"
	shows(t, l, Query{FromBase: true}, "new\té added +2 -0;s added +1 -0;")
	t.Setenv("PATH", "")
	shows(t, l, Query{}, "git is not installed")
}

func TestBeforeTheFirstCommit(t *testing.T) {
	shows(t, checkout(t, "echo a >a; git add a; echo b >b"), Query{FromBase: true}, "a added +1 -0;b added +1 -0;")
}

func TestNothingRunsAndNothingIsWritten(t *testing.T) {
	l := checkout(t, `echo '* filter=f diff=d' >.gitattributes; echo a >a; echo same >same; c; echo b >a; touch -t 200101010000 same
		for key in core.fsmonitor core.pager diff.external diff.d.command diff.d.textconv filter.f.clean filter.f.process; do
			git config $key 'touch ran; false'
		done; git config filter.f.required true; cp .git/index .git/before`)
	t.Setenv("GIT_DIR", t.TempDir())
	shows(t, l, Query{}, "a modified +1 -1;")
	sh(t, l.Root, "test ! -e ran; cmp .git/index .git/before")
}

func TestLimits(t *testing.T) {
	c := checkout(t, fmt.Sprintf("yes | head -n %d >large; yes | head -n %d >huge", maxPatch, maxFile))
	shows(t, c, Query{}, fmt.Sprintf("huge added +0 -0;large added +%d -0;", maxPatch))
	if diffs, _ := Diff(t.Context(), c, Query{}); diffs[1].Patch != "" {
		t.Error("a patch past the limit is kept")
	}
}

func TestEveryUntrackedFileIsCounted(t *testing.T) {
	const files = 10_001
	c := checkout(t, fmt.Sprintf("seq %d | split -l 1 -a 4", files))
	diffs, err := Diff(t.Context(), c, Query{})
	var lines int
	for _, d := range diffs {
		lines += d.Additions
	}
	if len(diffs) != files || lines != files {
		t.Errorf("got %d files, %d lines and %v, want %d of each", len(diffs), lines, err, files)
	}
}
