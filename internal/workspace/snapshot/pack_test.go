package snapshot

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTornTailIsCutOff(t *testing.T) {
	f := newFixture(t)
	path := f.packPath()
	f.write("a", "1")
	first := f.take()
	sound, _ := os.ReadFile(path)
	f.write("a", "2")
	second := f.take()
	whole, _ := os.ReadFile(path)
	for at := len(sound); at < len(whole); at += 3 {
		holed := slices.Clone(whole) // Unsynced pages reach the disk in any order.
		holed[at] ^= 0xff
		for _, torn := range [][]byte{whole[:at], holed} {
			f.reopen()
			f.must(os.WriteFile(path, torn, 0o600))
			if _, err := f.store.Changed(t.Context(), f.root, first, second); !errors.Is(err, ErrNotFound) {
				t.Fatalf("torn at %d: %v", at, err)
			}
			f.wantChanged(first, f.take(), "a")
			if mended, _ := os.ReadFile(path); !bytes.Equal(mended, whole) {
				t.Fatalf("torn at %d: the pack was not mended", at)
			}
		}
	}
}

func TestDamageStopsRestoreBeforeItWrites(t *testing.T) {
	f := newFixture(t)
	f.write("a", "old a", "b", "old b")
	before := f.take()
	f.write("a", "new a", "b", "new b")
	after, want := f.take(), f.contents()
	pack, _ := os.ReadFile(f.packPath())
	f.must(os.WriteFile(f.packPath(), bytes.Replace(pack, []byte("old b"), []byte("odd b"), 1), 0o600))
	if err := f.restore(after, before, "a", "b"); !errors.Is(err, errDamaged) || !cmp.Equal(want, f.contents()) {
		t.Errorf("got %v, and %v", err, f.contents())
	}
}

func (f *fixture) plant(pack []byte) {
	f.must(os.MkdirAll(filepath.Dir(f.packPath()), 0o700))
	f.must(os.WriteFile(f.packPath(), pack, 0o600))
}

func TestLaterVersionIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	later := []byte("troupe snapshots 2\nwhatever")
	f.plant(later)
	_, err := f.store.Take(t.Context(), f.root)
	if pack, _ := os.ReadFile(f.packPath()); err == nil || !bytes.Equal(pack, later) {
		t.Errorf("got %v, and the pack holds %q", err, pack)
	}
}

// testdata/v1.pack must stay readable: never regenerate it.
func TestVersion1(t *testing.T) {
	const empty, full = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
		"89459ea0c35d66e4b83aa8ca18aba61e7b24d18ae1cb1b3c718b51b1d0dad734"
	f := newFixture(t)
	pack, err := os.ReadFile("testdata/v1.pack")
	f.must(err)
	f.plant(pack)
	f.wantChanged(empty, full, "bin/run", "link")
	f.must(f.restore(empty, full, "bin/run", "link"))
	f.must(syscall.Mkfifo(f.at("fifo"), 0o600))
	if got := f.contents()["/bin/run"]; got != "-rwx------ echo echo echo echo echo echo\n" || f.take() != full {
		t.Errorf("restored %v", f.contents())
	}
	w, err := f.store.acquire("/project")
	f.must(err)
	defer f.store.release(w)
	if want := filepath.Join(f.data, "snapshots/ea0135bca5e3bd815f5b7b8f8c83d86f.pack"); w.packPath != want {
		t.Errorf("the pack is %s, want %s", w.packPath, want)
	}
}
