package profile

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

func anyName(string) bool { return true }

// eachMarkdown calls read for the wanted Markdown files under root, in order. A file's
// name is its path from root, less the extension.
func (s *scan) eachMarkdown(
	root string, wanted func(name string) bool, report reportFunc, read func(path, name string),
) {
	s.walk(root, nil, report, func(path string, size int64) {
		ext := filepath.Ext(path)
		name := strings.TrimSuffix(path[len(root):], ext)
		name = strings.TrimPrefix(name, "/")
		if !strings.EqualFold(ext, ".md") || !wanted(name) {
			return
		}
		if s.files >= maxFiles || s.bytes+size > maxBytes {
			report("%s: some files cannot be read: the limits are %d files and %d MiB", root, maxFiles, maxBytes>>20)
			return
		}
		s.files++
		s.bytes += size
		read(path, name)
	})
}

// walk visits the files under dir. It follows links, except to one of the folders above, which would loop.
func (s *scan) walk(dir string, above []fs.FileInfo, report reportFunc, visit func(path string, size int64)) {
	if !s.isFolder(dir, report) {
		return
	}
	self, err := os.Stat(dir)
	if err != nil || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, self) }) {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		report("%v", err)
	}
	for _, entry := range entries {
		s.entries++
		if s.entries > maxEntries {
			report("%s: some files cannot be read: the limit is %d files and folders", dir, maxEntries)
			return
		}
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		info, err := os.Stat(path)
		switch {
		case err != nil:
			visit(path, 0) // If it is wanted, reading it gives the cause.
		case !info.IsDir():
			visit(path, info.Size())
		case len(above) < maxLevels:
			s.walk(path, append(above, self), report, visit)
		default:
			report("%s: the folder cannot be read: the limit is %d levels", path, maxLevels)
		}
	}
}

// isFolder reports whether dir is a directory that the scan may enter.
func (s *scan) isFolder(dir string, report reportFunc) bool {
	if s.reach != nil && s.reach(dir) != nil {
		return false
	}
	info, err := os.Stat(dir)
	if err != nil {
		if _, linkErr := os.Lstat(dir); linkErr == nil {
			report("%v", err) // A dangling link.
		}
		return false
	}
	if !info.IsDir() {
		return false
	}
	if _, err := s.guard.relativePath(dir); err != nil {
		report("%s: %v", dir, err)
		return false
	}
	if err := s.checkOrigin(dir); err != nil {
		s.warn("not loaded: %v", err)
		return false
	}
	return true
}
