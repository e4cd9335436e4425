package snapshot

import (
	"context"
	"slices"
	"strings"
)

// gitWork are the paths in a git directory that change when work is staged, committed or stashed.
var gitWork = []string{"HEAD", "index", "packed-refs", "refs/heads", "refs/stash"}

// WorkDiffers reports whether two snapshots of a managed root differ in what a person would
// miss: a file that git does not ignore, the index, a branch or a stash.
func (s *Store) WorkDiffers(ctx context.Context, root, from, to string) (bool, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) (bool, error) {
		for _, path := range gitWork {
			old, err := r.inGitDir(from, path)
			if err != nil {
				return false, err
			}
			now, err := r.inGitDir(to, path)
			if err != nil || old != now {
				return true, err
			}
		}
		deltas, err := r.deltas(ctx, from, to, nil)
		return slices.ContainsFunc(deltas, func(d delta) bool { return d.from.isWork() || d.to.isWork() }), err
	})
}

func (s state) isWork() bool {
	return s.kind != absent && (s.kind != skipped || Reason(s.perm) != Ignored)
}

// inGitDir returns what a snapshot holds at a path in its root's git directory.
func (r *reader) inGitDir(id, path string) (state, error) {
	at, err := r.root(id)
	if err != nil {
		return state{}, err
	}
	for name := range strings.SplitSeq(gitName+"/"+path, "/") {
		entries, err := r.entries(at)
		if err != nil {
			return state{}, err
		}
		at = find(entries, name)
	}
	return at, nil
}

// Known returns those of ids that name a snapshot of a managed root, each once and in their order.
func (s *Store) Known(ctx context.Context, root string, ids []string) ([]string, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) (known []string, _ error) {
		seen := map[key]bool{}
		for _, id := range ids {
			if top, ok := parseID(id); ok && r.has(top) && !seen[top] {
				seen[top] = true
				known = append(known, id)
			}
		}
		return known, nil
	})
}
