package snapshot

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type fixture struct {
	testing.TB
	store      *Store
	root, data string
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{TB: t, root: t.TempDir(), data: t.TempDir()}
	f.store = NewStore(f.data)
	t.Cleanup(func() { f.store.Close() })
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reopen() {
	f.store.Close()
	f.store = NewStore(f.data)
}

func (f *fixture) at(file string) string { return filepath.Join(f.root, file) }

// write takes names and contents in turn. A content of "-> x" makes a link.
func (f *fixture) write(pairs ...string) {
	f.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		f.must(os.MkdirAll(filepath.Dir(f.at(pair[0])), 0o755))
		if target, ok := strings.CutPrefix(pair[1], "-> "); ok {
			f.must(os.Symlink(target, f.at(pair[0])))
		} else {
			f.must(os.WriteFile(f.at(pair[0]), []byte(pair[1]), 0o644))
		}
	}
}

func (f *fixture) remove(files ...string) {
	for _, file := range files {
		f.must(os.RemoveAll(f.at(file)))
	}
}

func (f *fixture) take() string {
	f.Helper()
	id, err := f.store.Take(f.Context(), f.root)
	f.must(err)
	return id
}

func (f *fixture) changed(from, to string) []string {
	f.Helper()
	files, err := f.store.Changed(f.Context(), f.root, from, to)
	f.must(err)
	return files
}

func (f *fixture) wantChanged(from, to string, want ...string) {
	f.Helper()
	if got := f.changed(from, to); !slices.Equal(got, want) {
		f.Errorf("changed: %q, want %q", got, want)
	}
}

func (f *fixture) restore(from, to string, files ...string) error {
	var changes []Change
	for _, file := range files {
		changes = append(changes, Change{file, from, to})
	}
	return f.store.Restore(f.Context(), f.root, changes)
}

func (f *fixture) packPath() string {
	w, err := f.store.acquire(f.root)
	f.must(err)
	defer f.store.release(w)
	return w.packPath
}

// contents describes the workspace without the store's help.
func (f *fixture) contents() map[string]string {
	found := map[string]string{}
	f.must(filepath.Walk(f.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		text, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			text = string(data)
		}
		found[path[len(f.root):]] = fmt.Sprint(info.Mode(), " ", text)
		return nil
	}))
	return found
}
