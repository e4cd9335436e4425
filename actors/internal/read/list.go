package read

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// List returns a page of sessions.
func (r *Reader) List(ctx context.Context, q session.ListQuery) ([]session.Info, error) {
	limit, err := pageLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	if q.Directory != "" {
		q.Directory = filepath.Clean(q.Directory)
	}
	walk := persistence.ListQuery{Scope: narrowestIndex(q), Descending: !q.OldestFirst}
	if strings.ContainsRune(walk.Scope, 0) {
		return nil, fmt.Errorf("%w: a filter holds a NUL", session.ErrInvalid)
	}
	if q.AfterID != "" {
		walk.After = &persistence.Position{Time: int64(q.AfterUpdated), Stream: q.AfterID}
	}
	var page []session.Info
	err = r.store.Search(ctx, walk, q.Search, func(info session.Info) bool {
		if matches(q, info) {
			page = append(page, info)
		}
		return len(page) < limit && ctx.Err() == nil
	})
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return page, nil
}

// narrowestIndex returns the smallest index that holds all the matches.
func narrowestIndex(q session.ListQuery) string {
	switch {
	case q.Parent != nil && *q.Parent != "":
		return store.ChildrenOf(*q.Parent)
	case q.Directory != "":
		return store.InDirectory(q.Directory)
	case q.Project != "":
		return store.InProject(q.Project)
	}
	return store.AllSessions
}

func matches(q session.ListQuery, info session.Info) bool {
	return (q.Directory == "" || q.Directory == info.Directory) &&
		(q.Project == "" || q.Project == info.Project) &&
		(q.Subpath == nil || *q.Subpath == info.Subpath) &&
		(q.Parent == nil || *q.Parent == info.Parent) &&
		(q.Archived == nil || *q.Archived == (info.Archived != 0))
}

// Active returns the ids of the busy sessions, sorted.
func (r *Reader) Active(context.Context) ([]string, error) {
	notes, err := r.store.Notes()
	if err != nil {
		return nil, err
	}
	var ids []string
	for id, note := range notes {
		if note.State.Busy() {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, nil
}

// Jobs returns the background jobs of the sessions in a directory, or of all sessions
// if it is empty, oldest first.
func (r *Reader) Jobs(_ context.Context, directory string) ([]session.SessionJob, error) {
	var jobs []session.SessionJob
	err := r.store.Jobs(func(info session.Info, running []session.Job) {
		if directory != "" && info.Directory != filepath.Clean(directory) {
			return
		}
		for _, job := range running {
			jobs = append(jobs, session.SessionJob{Job: job, Session: info.ID})
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(jobs, func(a, b session.SessionJob) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID))
	})
	return jobs, nil
}
