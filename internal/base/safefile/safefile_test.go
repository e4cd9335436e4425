package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// newTree returns a directory with a file, a pipe, a directory and two links.
func newTree(t *testing.T) string {
	dir := t.TempDir()
	outside := filepath.Join(t.TempDir(), "outside")
	err := errors.Join(
		os.WriteFile(outside, nil, 0o600),
		os.WriteFile(filepath.Join(dir, "file"), []byte("content"), 0o600),
		syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600),
		os.Mkdir(filepath.Join(dir, "dir"), 0o700),
		os.Symlink("file", filepath.Join(dir, "link")),
		os.Symlink(outside, filepath.Join(dir, "escape")),
	)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestOpenReturnsOnlyTheTypesAskedFor(t *testing.T) {
	dir := newTree(t)
	for _, c := range []struct {
		name  string
		flags Flags
		want  error
	}{
		{"file", NoFollow, nil},
		{"link", 0, nil},
		{"link", NoFollow, syscall.ELOOP},
		{"dir", 0, ErrNotRegular},
		{"dir", AllowDir, nil},
		{"pipe", AllowDir, ErrNotRegular},
		{"pipe", TypeChecked, ErrNotRegular},
		{"missing", 0, fs.ErrNotExist},
	} {
		file, _, err := Open(filepath.Join(dir, c.name), c.flags)
		if !errors.Is(err, c.want) {
			t.Errorf("Open(%s, %03b) = %v, want %v", c.name, c.flags, err, c.want)
		}
		file.Close()
	}
}

func TestOpenInStaysInsideItsRoot(t *testing.T) {
	root, err := os.OpenRoot(newTree(t))
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	for name, opens := range map[string]bool{"file": true, "link": true, "escape": false, "pipe": false} {
		file, _, err := OpenIn(root, name)
		if (err == nil) != opens {
			t.Errorf("OpenIn(%s) = %v", name, err)
		}
		file.Close()
	}
}

func TestReadHeadStopsAtItsLimit(t *testing.T) {
	path := filepath.Join(newTree(t), "file")
	for limit, want := range map[int]string{3: "con", 100: "content"} {
		data, info, err := ReadHead(path, limit, 0)
		if err != nil || string(data) != want || info.Size() != 7 {
			t.Errorf("ReadHead(%d) = %q, %v, want %q", limit, data, err, want)
		}
	}
}
