package files

import (
	"cmp"
	"context"
	"iter"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

// maxWalked bounds the entries that one search looks at. The deepest are left out.
const maxWalked = 100_000

// Query is a search by name.
type Query struct {
	// Text matches a path that has its letters in order, ignoring case.
	Text        string
	Files, Dirs bool
	Limit       int
}

type match struct {
	path string
	rank int
}

// Find returns the best matches under a location, spelled as by [List]. It leaves
// out what git ignores, and follows no link.
func Find(ctx context.Context, at workspace.Location, reach Reach, q Query) ([]string, error) {
	real, err := resolve(at.Directory, at.Directory, reach)
	if err != nil {
		return nil, err
	}
	text := strings.ToLower(strings.Join(strings.Fields(q.Text), ""))
	var matches []match
	for name := range walk(ctx, at, real, maxWalked) {
		wanted := q.Files
		if strings.HasSuffix(name, "/") {
			wanted = q.Dirs
		}
		if !wanted {
			continue
		}
		if rank, ok := rankOf(strings.ToLower(name), text); ok {
			matches = append(matches, match{path: name, rank: rank})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(
			a.rank-b.rank,
			depth(a.path)-depth(b.path),
			len(a.path)-len(b.path),
			strings.Compare(a.path, b.path),
		)
	})
	best := make([]string, min(q.Limit, len(matches)))
	for i := range best {
		best[i] = matches[i].path
	}
	return best, ctx.Err()
}

func depth(name string) int { return strings.Count(path.Clean(name), "/") }

// rankOf says how well name matches text. Lower is better.
func rankOf(name, text string) (rank int, ok bool) {
	if !hasSubsequence(name, text) {
		return 0, false
	}
	base := path.Base(name)
	switch {
	case strings.HasPrefix(base, text):
		return 0, true
	case strings.Contains(base, text):
		return 1, true
	case strings.Contains(name, text):
		return 2, true
	case hasSubsequence(base, text):
		return 3, true
	}
	return 4, true
}

// hasSubsequence reports whether s holds the letters of text in their order.
func hasSubsequence(s, text string) bool {
	for _, letter := range text {
		_, rest, found := strings.Cut(s, string(letter))
		if !found {
			return false
		}
		s = rest
	}
	return true
}

// folder is a directory that waits to be read, with its parent's rules.
type folder struct {
	name  string
	rules gitignore.Rules
}

// walk goes breadth first through at most budget entries of a location, whose real path is real.
func walk(ctx context.Context, at workspace.Location, real string, budget int) iter.Seq[string] {
	return func(yield func(string) bool) {
		top := filepath.Join(at.Root, at.Subpath)
		queue := []folder{{rules: gitignore.Above(at.Root, top)}}
		for len(queue) > 0 && budget > 0 && ctx.Err() == nil {
			current := queue[0]
			queue = queue[1:]
			dir := filepath.Join(top, current.name)
			rules := current.rules.Enter(dir)
			entries, _ := readDir(filepath.Join(real, current.name), budget) // An unreadable directory has no matches.
			budget -= len(entries)
			for _, e := range entries {
				name := current.name + e.Name()
				full := filepath.Join(dir, e.Name())
				if e.Name() == ".git" || rules.Ignores(full, e.IsDir()) {
					continue
				}
				if e.IsDir() && isDataFolder(full) {
					continue
				}
				if e.IsDir() {
					name += "/"
					queue = append(queue, folder{name: name, rules: rules})
				}
				if !yield(name) {
					return
				}
			}
		}
	}
}
