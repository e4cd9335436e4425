package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantOnly checks that path has the given content, and that nothing lies beside it.
func wantOnly(t *testing.T, path, content string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	entries, err := os.ReadDir(filepath.Dir(path))
	must(t, err)
	if string(got) != content || len(entries) != 1 {
		t.Errorf("got %q among %v, want only %q", got, entries, content)
	}
}

func TestWriteDoesNotFollowALeftoverDraft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	other := filepath.Join(t.TempDir(), "other")
	must(t, os.WriteFile(other, []byte("other"), 0o600))
	must(t, os.Symlink(other, path+DraftSuffix))
	must(t, Write(path, []byte("new"), 0o600))
	wantOnly(t, path, "new")
	wantOnly(t, other, "other")
}

func TestADraftThatCannotBeSyncedIsNeverCommitted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, Write(path, []byte("old"), 0o600))
	draft, err := NewDraft(path+DraftSuffix, 0o600)
	must(t, err)
	must(t, draft.File.Close())
	if draft.Close() == nil || draft.Commit(path) == nil {
		t.Error("the failed sync was not reported")
	}
	draft.Discard()
	wantOnly(t, path, "old")
}

func TestADraftStaysInsideItsRoot(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	draft, err := NewDraftIn(root, "draft", 0o600)
	must(t, err)
	_, err = draft.WriteString("new")
	must(t, err)
	if draft.Commit("../file") == nil {
		t.Error("the draft left its root")
	}
	must(t, draft.Commit("file"))
	draft.Discard()
	wantOnly(t, filepath.Join(dir, "file"), "new")
}
