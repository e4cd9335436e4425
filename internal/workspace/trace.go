package workspace

import (
	"os"
	"path/filepath"
)

// maxLinks bounds the symbolic links that are followed in one path.
const maxLinks = 40

// Trace returns where an absolute path leads, and by which symbolic links. Unlike
// [filepath.EvalSymlinks] it answers alike whether or not anything is there.
func Trace(path string) (real string, links []string) {
	var follow func(string) string
	follow = func(path string) string {
		if path == filepath.Dir(path) {
			return path
		}
		dir := follow(filepath.Dir(path))
		path = filepath.Join(dir, filepath.Base(path))
		target, err := os.Readlink(path)
		if err != nil || len(links) == maxLinks {
			return path
		}
		links = append(links, path)
		return follow(absolute(dir, target))
	}
	real = follow(filepath.Clean(path))
	return real, links
}
