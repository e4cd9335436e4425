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
	// Text is letters that a path holds in that order, in any case.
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
func Find(ctx context.Context, at workspace.Location, q Query) ([]string, error) {
	if _, err := resolve(at.Directory); err != nil {
		return nil, err
	}
	text := strings.ToLower(strings.Join(strings.Fields(q.Text), ""))
	var matches []match
	for name := range walk(ctx, at, maxWalked) {
		dir := strings.HasSuffix(name, "/")
		if rank, ok := rankOf(strings.ToLower(name), text); ok && (dir && q.Dirs || !dir && q.Files) {
			matches = append(matches, match{name, rank})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.rank-b.rank, strings.Count(path.Clean(a.path), "/")-strings.Count(path.Clean(b.path), "/"),
			len(a.path)-len(b.path), strings.Compare(a.path, b.path))
	})
	best := make([]string, min(q.Limit, len(matches)))
	for i := range best {
		best[i] = matches[i].path
	}
	return best, ctx.Err()
}

// rankOf says how well name matches text. Lower is better.
func rankOf(name, text string) (rank int, ok bool) {
	if !scattered(name, text) {
		return 0, false
	}
	base := path.Base(name)
	return slices.Index([]bool{
		strings.HasPrefix(base, text), strings.Contains(base, text), strings.Contains(name, text), scattered(base, text), true,
	}, true), true
}

// scattered reports whether s holds the letters of text in their order.
func scattered(s, text string) bool {
	for _, letter := range text {
		var found bool
		if _, s, found = strings.Cut(s, string(letter)); !found {
			return false
		}
	}
	return true
}

// folder is a directory that waits to be read, with its parent's rules.
type folder struct {
	name  string
	rules gitignore.Rules
}

// walk goes breadth first through at most budget entries.
func walk(ctx context.Context, at workspace.Location, budget int) iter.Seq[string] {
	return func(yield func(string) bool) {
		top := filepath.Join(at.Root, at.Subpath)
		above := gitignore.Above(at.Root, top)
		for queue := []folder{{"", above}}; len(queue) > 0 && budget > 0 && ctx.Err() == nil; queue = queue[1:] {
			dir := filepath.Join(top, queue[0].name)
			rules := queue[0].rules.Enter(dir)
			entries, _ := readDir(dir, budget) // What cannot be read has no matches.
			budget -= len(entries)
			for _, e := range entries {
				name, full := queue[0].name+e.Name(), filepath.Join(dir, e.Name())
				if e.Name() == ".git" || rules.Ignores(full, e.IsDir()) || e.IsDir() && isDataFolder(full) {
					continue
				}
				if e.IsDir() {
					name += "/"
					queue = append(queue, folder{name, rules})
				}
				if !yield(name) {
					return
				}
			}
		}
	}
}
