package actors

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Job is a background job, with the session that it belongs to.
type Job struct {
	session.Job
	Session string
}

// Jobs returns the background jobs of the sessions in a directory, or of all
// sessions if it is empty, oldest first.
func (h *Host) Jobs(ctx context.Context, directory string) ([]Job, error) {
	notes, err := h.store.Notes()
	if err != nil {
		return nil, err
	}
	var jobs []Job
	for id, note := range notes {
		if note.Dormant { // It has no jobs.
			continue
		}
		switch v, err := h.view(ctx, id); {
		case errors.Is(err, session.ErrNotFound):
		case err != nil:
			return nil, err
		case directory == "" || v.state.Info.Directory == filepath.Clean(directory):
			for _, job := range v.state.Jobs {
				jobs = append(jobs, Job{job, id})
			}
		}
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID)) })
	return jobs, nil
}
