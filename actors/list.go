package actors

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// ListQuery selects a page of sessions, which are ordered by their last update.
// Filters that are left zero match everything.
type ListQuery struct {
	// Limit is 50 if zero, and at most 1,000.
	Limit int
	// OldestFirst reverses the default order.
	OldestFirst bool
	// AfterID and AfterUpdated are those of the session that the page follows.
	AfterID      string
	AfterUpdated session.Millis

	Directory, Project string
	Subpath            *string
	// Parent selects a session's children, or the roots if it points to "".
	Parent   *string
	Archived *bool
	// Search is text that the title holds, in any case.
	Search string
}

// List returns a page of sessions. It wakes none of them.
func (h *Host) List(ctx context.Context, q ListQuery) ([]session.Info, error) {
	limit, err := pageLimit(q.Limit)
	if err != nil {
		return nil, err
	}
	if q.Directory != "" {
		q.Directory = filepath.Clean(q.Directory)
	}
	walk := persistence.ListQuery{Scope: q.scope(), Descending: !q.OldestFirst}
	if strings.ContainsRune(walk.Scope, 0) {
		return nil, fmt.Errorf("%w: a filter holds a NUL", session.ErrInvalid)
	}
	if q.AfterID != "" {
		walk.After = &persistence.Position{Time: int64(q.AfterUpdated), Stream: q.AfterID}
	}
	var page []session.Info
	err = h.store.Search(ctx, walk, q.Search, func(info session.Info) bool {
		if q.matches(info) {
			page = append(page, info)
		}
		return len(page) < limit && ctx.Err() == nil
	})
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	return page, nil
}

// scope returns the narrowest index that holds all the matches.
func (q ListQuery) scope() string {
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

func (q ListQuery) matches(info session.Info) bool {
	return (q.Directory == "" || q.Directory == info.Directory) &&
		(q.Project == "" || q.Project == info.Project) &&
		(q.Subpath == nil || *q.Subpath == info.Subpath) &&
		(q.Parent == nil || *q.Parent == info.Parent) &&
		(q.Archived == nil || *q.Archived == (info.Archived != 0))
}
