package snapshot

import (
	"errors"
	"path/filepath"
	"testing"
)

func TestAHiddenFileIsNeitherRecordedNorRestored(t *testing.T) {
	f := newFixture(t)
	f.write("d/key", "1", "a", "1")
	first := f.take()
	f.write("d/key", "22")
	second := f.take()

	real, err := filepath.EvalSymlinks(f.at("d/key"))
	f.must(err)
	f.store.Hidden = func() []string { return []string{real} }
	if _, refused := errors.AsType[*ConflictError](f.restore(second, first, "d/key")); !refused {
		t.Error("a hidden file was restored")
	}
	f.write("d/key", "333", "a", "22")
	f.wantChanged(second, f.take(), "a")
}
