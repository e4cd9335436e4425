package files

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/troupe/troupe/internal/workspace"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWalkIsBounded(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "a/b/c"), 0o700))
	must(t, os.Symlink(".", filepath.Join(dir, "loop")))
	at, err := workspace.Resolve(dir)
	must(t, err)
	for budget, want := range map[int][]string{3: {"a/", "loop", "a/b/"}, 100: {"a/", "loop", "a/b/", "a/b/c/"}} {
		if got := slices.Collect(walk(t.Context(), at, workspace.FollowLinks(at.Directory), budget)); !slices.Equal(got, want) {
			t.Errorf("budget %d: got %q, want %q", budget, got, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got, err := Find(ctx, at, filepath.EvalSymlinks, Query{Dirs: true, Limit: 1}); len(got) > 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("after a cancel: got %q, %v", got, err)
	}
}

func TestALargeDirectoryIsListedWholeOrNotAtAll(t *testing.T) {
	const entries = 10_001
	dir := t.TempDir()
	first := filepath.Join(dir, "first")
	must(t, os.WriteFile(first, nil, 0o600))
	for i := range entries - 1 {
		must(t, os.Link(first, filepath.Join(dir, strconv.Itoa(i))))
	}
	if got, err := List(dir, "", filepath.EvalSymlinks); len(got) != entries {
		t.Errorf("listed %d entries and %v, want %d", len(got), err, entries)
	}
	at, err := workspace.Resolve(dir)
	must(t, err)
	if got := slices.Collect(walk(t.Context(), at, workspace.FollowLinks(at.Directory), maxWalked)); len(got) != entries {
		t.Errorf("searched %d entries, want %d", len(got), entries)
	}
	if got, err := list(dir, "", filepath.EvalSymlinks, entries-1); !errors.Is(err, ErrTooMany) {
		t.Errorf("past the limit: got %d entries and %v", len(got), err)
	}
}
