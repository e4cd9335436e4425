package read

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/persistence"
)

// List returns a page of the sessions that the caller sees. A user's own are read from an
// index of them, so the cost does not depend on anybody else's.
func (r *Reader) List(ctx context.Context, q session.ListQuery) ([]session.Info, error) {
	limit, err := pageLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	if strings.ContainsRune(q.Directory+q.Project+q.User+parentOf(q), 0) {
		return nil, fmt.Errorf("%w: a filter holds a NUL", session.ErrInvalid)
	}
	match := matchOf(identity.From(ctx), q)
	possible, err := r.mayMatch(ctx, match.User, parentOf(q))
	if !possible {
		return nil, err
	}
	walk := persistence.ListQuery{Scope: narrowestIndex(match, parentOf(q)), Descending: !q.OldestFirst}
	if q.AfterID != "" {
		walk.After = &persistence.Position{Time: int64(q.AfterUpdated), Stream: q.AfterID}
	}
	var page []session.Info
	err = r.store.Search(ctx, walk, match, func(info session.Info) bool {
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

func parentOf(q session.ListQuery) string {
	if q.Parent == nil {
		return ""
	}
	return *q.Parent
}

func matchOf(caller identity.Caller, q session.ListQuery) store.Match {
	match := store.Match{Title: q.Search, Project: q.Project}
	if q.Directory != "" {
		match.Directory = filepath.Clean(q.Directory)
	}
	switch {
	case q.User != "":
		match.User = new(identity.Caller{User: q.User}.Owner())
	case caller.Member():
		match.User = new(caller.Owner())
	}
	return match
}

// mayMatch reports whether the caller can find any session of this user under this parent.
// If not, no list is read, since it would be another's.
func (r *Reader) mayMatch(ctx context.Context, user *string, parent string) (bool, error) {
	switch {
	case user == nil:
		return true, nil
	case !identity.From(ctx).Sees(*user):
		return false, nil
	case parent == "":
		return true, nil
	}
	owner, err := r.Owner(ctx, parent)
	if errors.Is(err, session.ErrNotFound) {
		return false, nil
	}
	return err == nil && owner == *user, err
}

// narrowestIndex returns the smallest index that holds all the matches, and no other user's session
// if there is one without.
func narrowestIndex(m store.Match, parent string) string {
	switch {
	case parent != "":
		return store.ChildrenOf(parent)
	case m.User != nil && *m.User != "":
		return store.OfUser(*m.User)
	case m.Directory != "":
		return store.InDirectory(m.Directory)
	case m.Project != "":
		return store.InProject(m.Project)
	}
	return store.AllSessions
}

// matches applies the filters that a [store.Match] lacks.
func matches(q session.ListQuery, info session.Info) bool {
	return (q.Subpath == nil || *q.Subpath == info.Subpath) &&
		(q.Parent == nil || *q.Parent == info.Parent) &&
		(q.Archived == nil || *q.Archived == (info.Archived != 0))
}

// Active returns the ids of the busy sessions that the caller sees, sorted.
func (r *Reader) Active(ctx context.Context) ([]string, error) {
	notes, err := r.Notes(ctx)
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
// if it is empty, oldest first. A member gets only their own.
func (r *Reader) Jobs(ctx context.Context, directory string) ([]session.SessionJob, error) {
	caller := identity.From(ctx)
	var jobs []session.SessionJob
	err := r.store.Jobs(func(info session.Info, running []session.Job) {
		elsewhere := directory != "" && info.Directory != filepath.Clean(directory)
		if elsewhere || !caller.Sees(info.User) {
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
