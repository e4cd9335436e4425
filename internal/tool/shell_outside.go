package tool

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/tool/permission"
)

// maxOutside bounds the paths outside the workspace that a plan lists.
const maxOutside = 64

// outsidePaths returns the real paths outside the workspace that a command is known to
// use. If there are too many, it returns the root directory, which covers them all.
func (env *Env) outsidePaths(places []permission.Place, workdir string) (paths []string) {
	from := *env
	from.Directory = env.absolute(workdir)
	for _, place := range append(slices.Clip(places), permission.Place{Path: "."}) {
		t, _, err := from.resolve(place.Path)
		if err != nil || place.Unknown {
			continue
		}
		if _, inside := relative(t.root, t.real); inside {
			continue
		}
		if path := withoutGlob(t.real); !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
		if len(paths) > maxOutside {
			return []string{"/"}
		}
	}
	return paths
}

// withoutGlob returns the directory that holds all of a glob's matches, and any other
// path as it is.
func withoutGlob(path string) string {
	if at := strings.IndexAny(path, "*?[{"); at >= 0 {
		return filepath.Dir(path[:at])
	}
	return path
}
