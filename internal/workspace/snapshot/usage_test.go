package snapshot

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestASharedRootIsListedUntilItsLastPackIsGone(t *testing.T) {
	a, gone := twoNodes(t)
	a.write("file", "text")
	a.take()
	gone.take()
	leave := func(wantPacks, wantRoots int) {
		t.Helper()
		_, err := a.store.Keep(t.Context(), a.root, nil, time.Now().Add(time.Second))
		a.must(err)
		a.must(a.store.Leave(t.Context(), a.root))
		packs, _ := filepath.Glob(a.at(".git/troupe/*"))
		roots, err := a.store.SharedRoots()
		if len(packs) != wantPacks || len(roots) != wantRoots || err != nil {
			t.Fatalf("the packs are %q and the roots %q, with the error %v", packs, roots, err)
		}
	}
	leave(1, 1)
	a.must(os.Chtimes(gone.packPath(), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	leave(0, 0)
}

func TestASingleNodeLeavesOtherRootsAlone(t *testing.T) {
	f := newFixture(t)
	f.write("file", "text")
	f.take()
	f.must(os.Chtimes(f.packPath(), time.Time{}, time.Now().Add(-2*abandonedAfter)))
	f.must(f.store.Leave(t.Context(), t.TempDir()))
	if size, err := f.store.Size(t.Context(), f.root); size == 0 {
		t.Fatalf("its pack is gone (%v)", err)
	}
}
