package snapshot

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// upheaval makes every kind of change, and returns the snapshots around it with
// what the workspace held before.
func (f *fixture) upheaval() (before, after string, held map[string]string) {
	f.write("crlf", "a\r\nb\x00\xff", "run", "#!", "link", "-> crlf", "was-file", "1", "was-dir/x/y", "1",
		"private/key", "1", "odd \n\xc3\xa9", "1", ".gitattributes", "* text eol=lf")
	f.must(errors.Join(os.Chmod(f.at("run"), 0o750), os.Chmod(f.at("private"), 0o700), os.Mkdir(f.at("empty"), 0o755)))
	before, held = f.take(), f.contents()
	f.remove("link", "was-file", "was-dir", "private", "odd \n\xc3\xa9")
	f.write("crlf", "b\n", "link", "now a file", "was-file/x/y", "2", "was-dir", "-> "+f.TempDir(), "new/deep/file", "", "empty/file", "")
	f.must(os.Chmod(f.at("run"), 0o600))
	return before, f.take(), held
}

func TestRestoreThereAndBack(t *testing.T) {
	f := newFixture(t)
	before, after, held := f.upheaval()
	files, upheaved := f.changed(before, after), f.contents()
	f.must(f.restore(after, before, files...))
	if diff := cmp.Diff(held, f.contents()); diff != "" {
		t.Error(diff)
	}
	f.must(f.restore(before, after, files...))
	if diff := cmp.Diff(upheaved, f.contents()); diff != "" {
		t.Error(diff)
	}
}

func TestRepeatMendsAHalfDoneRestore(t *testing.T) {
	order := []string{"empty/file", "new/deep/file", "was-dir", "was-file/x/y", "crlf", "link", "private/key", "was-dir/x/y", "was-file"}
	for done := range len(order) + 1 {
		f := newFixture(t)
		before, after, held := f.upheaval()
		f.must(f.restore(after, before, order[:done]...))
		f.write(temporaryFor("run"), "half")
		f.must(f.restore(after, before, f.changed(before, after)...))
		if diff := cmp.Diff(held, f.contents()); diff != "" {
			t.Errorf("after %d files: %s", done, diff)
		}
	}
}

func TestConflictChangesNothing(t *testing.T) {
	outside := t.TempDir()
	for file, meddle := range map[string]func(*fixture){
		"crlf":          func(f *fixture) { f.write("crlf", "mine") },
		"run":           func(f *fixture) { f.must(os.Chmod(f.at("run"), 0o644)) },
		"link":          func(f *fixture) { f.remove("link") },
		"new/deep/file": func(f *fixture) { f.write("new/deep/file", "mine") },
		"was-file":      func(f *fixture) { f.write("was-file/x/mine", "") },
		"private/key":   func(f *fixture) { f.write("private", "-> "+outside) },
	} {
		f := newFixture(t)
		before, after, _ := f.upheaval()
		meddle(f)
		held := f.contents()
		err := f.restore(after, before, f.changed(before, after)...)
		if conflict, ok := errors.AsType[*ConflictError](err); !ok || !slices.Equal(conflict.Files, []string{file}) {
			t.Errorf("%s: %v", file, err)
		}
		if diff := cmp.Diff(held, f.contents()); diff != "" {
			t.Errorf("%s: %s", file, diff)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("written through a link: %v", entries)
	}
}

func TestBadChanges(t *testing.T) {
	f := newFixture(t)
	id := f.take()
	for _, files := range [][]string{{"../x"}, {"/x"}, {""}, {"."}, {"a//b"}, {"a", "a"}} {
		if f.restore(id, id, files...) == nil {
			t.Errorf("restored %q", files)
		}
	}
	if err := f.restore(id, "nonsense", "a"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
