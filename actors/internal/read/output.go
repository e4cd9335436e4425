package read

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// outputsTimeout bounds the wait for owners that do not answer.
const outputsTimeout = 2 * time.Second

// Outputs returns the latest output of each command that runs in a directory's sessions. Output
// is live only, so a session that cannot be asked is left out.
func (r *Reader) Outputs(ctx context.Context, directory string) ([]session.Output, error) {
	notes, err := r.Notes(ctx)
	if err != nil {
		return nil, err
	}
	var outputs []session.Output
	for _, id := range slices.Sorted(maps.Keys(notes)) {
		if notes[id].State != session.Running || r.store.DirectoryOf(id) != filepath.Clean(directory) {
			continue
		}
		if output := r.outputOf(ctx, id); output != nil {
			outputs = append(outputs, *output)
		}
	}
	return outputs, ctx.Err()
}

func (r *Reader) outputOf(ctx context.Context, id string) *session.Output {
	ctx, cancel := context.WithTimeout(ctx, outputsTimeout)
	defer cancel()
	v, err := r.View(ctx, id)
	if err != nil {
		return nil
	}
	return v.Output
}
