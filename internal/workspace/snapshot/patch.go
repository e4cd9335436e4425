package snapshot

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/internal/workspace/linediff"
)

// Versions is a file on both sides of a change. A nil version is a file that does not exist.
type Versions struct {
	File     string
	From, To *linediff.Version
	// TooLarge says that a version lacks its text, because that is too large to compare.
	TooLarge bool
}

// Describe returns what describe makes of each of files that differs between two snapshots, in
// the order of their names. Only one file's content is in memory at a time.
// describe may still be called after Describe has returned an error.
func Describe[T any](
	ctx context.Context, s *Store, root, from, to string, files []string,
	describe func(Versions) T,
) ([]T, error) {
	files = slices.Clone(files) // The read may outlast this call.
	return view(ctx, s, root, func(_ *workspace, r *reader) (described []T, err error) {
		deltas, err := r.compare(ctx, from, to, files)
		if err != nil {
			return nil, err
		}
		for _, d := range deltas {
			before, beforeErr := r.version(d.from)
			after, afterErr := r.version(d.to)
			for _, err := range []error{beforeErr, afterErr} {
				if err != nil && !errors.Is(err, ErrTooLarge) {
					return nil, fmt.Errorf("read %q: %w", d.file, err)
				}
			}
			described = append(described, describe(Versions{d.file, before, after, beforeErr != nil || afterErr != nil}))
			if err := ctx.Err(); err != nil {
				return nil, err
			}
		}
		return described, nil
	})
}
