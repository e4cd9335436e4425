package snapshot

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/workspace/linediff"
)

// Describe returns what describe makes of each of files that differs between two snapshots, in
// the order of their names. A nil version is a file that does not exist. Only one file's content
// is in memory at a time. describe may still be called after Describe has returned an error.
func Describe[T any](
	ctx context.Context, s *Store, root, from, to string, files []string,
	describe func(file string, from, to *linediff.Version) T,
) ([]T, error) {
	files = slices.Clone(files) // The read may outlast this call.
	return view(ctx, s, root, func(_ *workspace, r *reader) (described []T, err error) {
		deltas, err := r.compare(ctx, from, to, files)
		if err != nil {
			return nil, err
		}
		for _, d := range deltas {
			before, err := r.version(d.from)
			if err != nil {
				return nil, fmt.Errorf("read %q: %w", d.file, err)
			}
			after, err := r.version(d.to)
			if err != nil {
				return nil, fmt.Errorf("read %q: %w", d.file, err)
			}
			described = append(described, describe(d.file, before, after))
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		return described, nil
	})
}
