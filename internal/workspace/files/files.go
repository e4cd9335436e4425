// Package files lists, finds and opens the files of a workspace for clients.
//
// It guarantees that nothing in a host's data folder is listed or opened but the location's own
// managed workspace, that [Open] stays inside its directory even through symbolic links, and that
// no call blocks on a special file or does unbounded work. Callers owe it absolute, clean
// directories. Its errors wrap [ErrRefused] or [ErrTooMany], or are those of package os.
package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/base/safefile"
	"github.com/troupe/troupe/internal/workspace"
)

// maxListed is the most entries that a listed directory may have.
const maxListed = 100_000

var (
	// ErrRefused is a path that clients may not see.
	ErrRefused = errors.New("refused")
	// ErrTooMany is a directory that is too large to list whole.
	ErrTooMany = errors.New("too many entries")
)

// A Reach returns the real path of a file, or refuses it. [filepath.EvalSymlinks] refuses none.
type Reach func(path string) (string, error)

// List returns the children of path, directories first. A relative path starts at
// dir, and so do the results. A directory's name ends in a slash.
func List(dir, path string, reach Reach) ([]string, error) { return list(dir, path, reach, maxListed) }

func list(dir, path string, reach Reach, limit int) ([]string, error) {
	path = absoluteIn(dir, path)
	real, err := resolve(dir, path, reach)
	if err != nil {
		return nil, err
	}
	entries, err := readDir(real, limit+1)
	if err != nil {
		return nil, err
	}
	if len(entries) > limit {
		return nil, fmt.Errorf("%w: the limit is %d", ErrTooMany, limit)
	}
	var dirs, others []string
	for _, e := range entries {
		child := filepath.Join(path, e.Name())
		name, _ := filepath.Rel(dir, child) // Both are absolute.
		isLinkToDir := e.Type() == fs.ModeSymlink && isDir(child, reach)
		if e.IsDir() || isLinkToDir {
			dirs = append(dirs, name+"/")
		} else {
			others = append(others, name)
		}
	}
	return append(dirs, others...), nil
}

// Open opens a regular file inside dir, unless it is one of the secret files or sandbox refuses it.
func Open(dir, path string, reach Reach, secret []string, sandbox safefile.Check) (*os.File, fs.FileInfo, error) {
	root, err := reach(dir)
	if err != nil {
		return nil, nil, err
	}
	real, err := resolve(dir, absoluteIn(dir, path), reach)
	if err != nil {
		return nil, nil, err
	}
	inside, _ := filepath.Rel(root, real) // Both are absolute.
	if !filepath.IsLocal(inside) {
		return nil, nil, fmt.Errorf("%w: it is outside the location", ErrRefused)
	}
	if err := sandbox(real); err != nil {
		return nil, nil, err
	}
	file, info, err := safefile.Open(real, safefile.NoLinks)
	if err != nil {
		return nil, nil, err
	}
	if slices.ContainsFunc(secret, func(path string) bool { return isFile(path, info) }) {
		file.Close()
		return nil, nil, fmt.Errorf("%w: a config file may hold keys", ErrRefused)
	}
	return file, info, nil
}

func absoluteIn(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// resolve returns path with its links resolved. It refuses a path in a data folder, unless that
// is in the managed workspace which holds the location.
func resolve(location, path string, reach Reach) (string, error) {
	real, err := reach(path)
	if err != nil {
		return "", err
	}
	var checkout string
	if at, ok := workspace.ManagedLocation(location); ok {
		checkout, _ = filepath.EvalSymlinks(at.Root) // If it has just gone, nothing is inside.
	}
	for dir := real; !isDataFolder(dir); dir = filepath.Dir(dir) {
		if dir == checkout || dir == filepath.Dir(dir) {
			return real, nil
		}
	}
	return "", fmt.Errorf("%w: it is in a data folder", ErrRefused)
}

// isDataFolder recognises a data folder by its content, so that other hosts' folders count too.
func isDataFolder(dir string) bool {
	for _, name := range []string{"format", "lock", "journal"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

func isDir(path string, reach Reach) bool {
	real, err := reach(path)
	if err != nil {
		return false
	}
	info, err := os.Stat(real)
	return err == nil && info.IsDir()
}

func isFile(path string, file fs.FileInfo) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(info, file)
}

// readDir returns up to limit entries, sorted by name. It follows no link, so dir is the one that was checked.
func readDir(dir string, limit int) ([]fs.DirEntry, error) {
	f, _, err := safefile.Open(dir, safefile.AllowDir|safefile.NoLinks)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(limit)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, nil
}
