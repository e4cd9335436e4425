package snapshot

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
)

// A delta is a file that differs between two snapshots.
type delta struct {
	file     string
	from, to state
}

// Changed returns the files that differ between two snapshots, sorted and
// relative to root.
func (s *Store) Changed(ctx context.Context, root, from, to string) ([]string, error) {
	return s.changed(ctx, root, from, to, nil)
}

// ChangedAmong returns those of files that Changed would report.
func (s *Store) ChangedAmong(ctx context.Context, root, from, to string, files []string) ([]string, error) {
	return s.changed(ctx, root, from, to, append([]string{}, files...)) // Never nil, which means all files.
}

func (s *Store) changed(ctx context.Context, root, from, to string, only []string) ([]string, error) {
	return view(ctx, s, root, func(_ *workspace, r *reader) (files []string, err error) {
		deltas, err := r.compare(ctx, from, to, only)
		for _, d := range deltas {
			files = append(files, d.file)
		}
		return files, err
	})
}

// compare returns the files that are known to differ, among only or among all if that is nil.
func (r *reader) compare(ctx context.Context, from, to string, only []string) ([]delta, error) {
	deltas, err := r.deltas(ctx, from, to, only)
	return slices.DeleteFunc(deltas, func(d delta) bool { return !differs(d.from, d.to) }), err
}

// deltas returns, sorted, the states of the files in only. If that is nil, it returns
// those of all paths whose states are not equal, skipped ones too.
func (r *reader) deltas(ctx context.Context, from, to string, only []string) (deltas []delta, err error) {
	var top delta
	if top.from, err = r.root(from); err != nil {
		return nil, err
	}
	if top.to, err = r.root(to); err != nil {
		return nil, err
	}
	if only == nil {
		if deltas, err = r.descend(ctx, nil, top); err != nil {
			return nil, err
		}
	}
	for _, file := range only {
		d, err := r.deltaOf(Change{File: file, From: from, To: to})
		if err != nil {
			return nil, err
		}
		deltas = append(deltas, d)
	}
	slices.SortFunc(deltas, func(a, b delta) int { return strings.Compare(a.file, b.file) })
	return slices.Compact(deltas), nil
}

func (r *reader) deltaOf(c Change) (delta, error) {
	from, err := r.lookup(c.From, c.File)
	if err != nil {
		return delta{}, err
	}
	to, err := r.lookup(c.To, c.File)
	return delta{file: c.File, from: from.asFile(), to: to.asFile()}, err
}

// descend appends the deltas at and beneath d. It does not enter equal trees.
func (r *reader) descend(ctx context.Context, deltas []delta, d delta) ([]delta, error) {
	if d.from == d.to {
		return deltas, nil
	}
	if d.from.kind == skipped || d.to.kind == skipped {
		return append(deltas, d), nil
	}
	if differs(d.from, d.to) {
		deltas = append(deltas, delta{file: d.file, from: d.from.asFile(), to: d.to.asFile()})
	}
	old, err := r.list(d.from)
	if err != nil {
		return nil, err
	}
	now, err := r.list(d.to)
	if err != nil {
		return nil, err
	}
	// Merge the two sorted lists. An entry that one side lacks is zero on that side.
	for len(old)+len(now) > 0 {
		onlyOld := len(now) == 0 || (len(old) > 0 && old[0].name < now[0].name)
		onlyNow := len(old) == 0 || (len(now) > 0 && now[0].name < old[0].name)
		var from, to entry
		if !onlyNow {
			from = old[0]
			old = old[1:]
		}
		if !onlyOld {
			to = now[0]
			now = now[1:]
		}
		if from == to {
			continue
		}
		child := delta{file: path.Join(d.file, cmp.Or(from.name, to.name)), from: from.state, to: to.state}
		deltas, err = r.descend(ctx, deltas, child)
		if err != nil {
			return nil, err
		}
	}
	return deltas, ctx.Err()
}
