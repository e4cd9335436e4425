package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// maxEntries bounds the entries that are looked at in one folder.
const maxEntries = 1024

// A route is where a path leads, whether anything is there or not, and by which symbolic links.
type route struct {
	real  string
	links []string
}

func routeOf(path string) route {
	var r route
	path, _ = filepath.Abs(path) // It fails only without a working directory, and then nothing is there.
	r.real, r.links = workspace.Trace(path)
	return r
}

func realPath(path string) string { return routeOf(path).real }

func realPaths(paths []string) (real []string) {
	for _, path := range paths {
		if path != "" {
			real = append(real, realPath(path))
		}
	}
	return real
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// joinEach returns the paths of names in dir.
func joinEach(dir string, names []string) (paths []string) {
	for _, name := range names {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func existing(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return !exists(path) })
}

// entriesOf returns the paths of those entries of dir that have the given type, in order.
func entriesOf(dir string, kind fs.FileMode) (paths []string) {
	entries, _ := os.ReadDir(dir) // What cannot be listed adds nothing.
	for _, entry := range entries[:min(len(entries), maxEntries)] {
		if entry.Type() == kind {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

func linksIn(dir string) []string { return entriesOf(dir, fs.ModeSymlink) }

// covered reports whether path is one of dirs, or lies beneath one.
func covered(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return policy.Covers(dir, path) })
}

func sorted(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }

// outermost returns paths in order, without those that another covers.
func outermost(paths []string) (kept []string) {
	for _, path := range sorted(paths) {
		if !covered(path, kept) {
			kept = append(kept, path)
		}
	}
	return kept
}

// fewestGrants is outermost for granted paths. One beneath a hidden path stays, since a grant
// above the hidden path does not reach it.
func fewestGrants(paths, hidden []string) []string {
	within := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !covered(path, hidden) })
	return sorted(slices.Concat(outermost(paths), outermost(within)))
}
