package actors

import (
	"cmp"
	"context"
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
// sessions if it is empty, oldest first. It reads an index of them, and waits for no
// session. A very long command is cut short; [Host.Status] has all of it.
func (h *Host) Jobs(_ context.Context, directory string) ([]Job, error) {
	var jobs []Job
	err := h.store.Jobs(func(info session.Info, running []session.Job) {
		if directory != "" && info.Directory != filepath.Clean(directory) {
			return
		}
		for _, job := range running {
			jobs = append(jobs, Job{job, info.ID})
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID)) })
	return jobs, nil
}
