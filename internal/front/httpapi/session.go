package httpapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
)

func sessionRoutes() []route {
	return []route{
		jsonRoute(inputOwner, "POST /api/session", "session.create", "Create a session", (*Server).createSession),
		jsonRoute(ownOnly, "GET /api/session", "session.list", "List sessions by their last update", (*Server).listSessions),
		jsonRoute(sessionOwner, "GET /api/session/{sessionID}", "session.get", "Get a session", (*Server).getSession),
		noContentRoute(sessionOwner, "PATCH /api/session/{sessionID}", "session.update",
			"Change a session's properties", (*Server).updateSession),
		noContentRoute(sessionOwner, "DELETE /api/session/{sessionID}", "session.remove",
			"Stop and erase a session and its children", (*Server).deleteSession),
	}
}

// inSession is the input of the routes that are about a session.
type inSession struct {
	Session string `path:"sessionID" prefix:"ses"`
}

// sessionBody is inSession with a body.
type sessionBody[T any] struct {
	inSession
	Body T
}

func (s *Server) createSession(
	ctx context.Context, in struct{ Body protocol.CreateSession },
) (protocol.Data[protocol.Session], error) {
	b := in.Body
	info, err := s.host.Create(ctx, session.NewSession{
		ID:        b.ID,
		Parent:    b.ParentID,
		Directory: s.orDefault(ctx, b.Location.Directory),
		Title:     b.Title,
		Agent:     b.Agent,
		Metadata:  b.Metadata,
		Rules:     b.Permissions,
		Model:     refOf(b.Model),
	})
	if errors.Is(err, session.ErrNotFound) {
		err = noSession(cmp.Or(b.ParentID, b.ID))
	}
	return data(sessionOf(info)), err
}

// sessionFilter travels in the cursor, so that later pages need not repeat it.
type sessionFilter struct {
	Search    string  `json:"search,omitempty" query:"search" doc:"Text that the title holds, in any case."`
	Parent    *string `json:"parent,omitempty" query:"parentID" doc:"A session's id for its children, or null for the roots."`
	Archived  *bool   `json:"archived,omitempty" query:"archived"`
	Directory string  `json:"directory,omitempty" query:"directory"`
	Project   string  `json:"project,omitempty" query:"project"`
	Subpath   *string `json:"subpath,omitempty" query:"subpath"`
	User      *string `json:"user,omitempty" query:"user" doc:"A user's id, or empty for the caller. A member finds only their own sessions."`
}

type sessionQuery struct {
	Limit  uint64 `query:"limit" min:"1" doc:"The default is 50. A page never has more than 1,000."`
	Order  string `query:"order" enum:"asc,desc"`
	Cursor string `query:"cursor" doc:"Replaces the order and the filters with those of the page that it came with."`
	sessionFilter
}

func (s *Server) listSessions(ctx context.Context, in sessionQuery) (protocol.Page[protocol.Session], error) {
	page, err := s.sessionPage(ctx, in)
	return protocol.Page[protocol.Session]{Data: each(page.Data, sessionOf), Cursor: page.Cursor}, err
}

func (s *Server) sessionPage(ctx context.Context, in sessionQuery) (page protocol.Page[session.Info], err error) {
	c := cursor{Ascending: in.Order == "asc", Filter: in.sessionFilter}
	if in.Cursor != "" {
		if c, err = parseCursor(in.Cursor, "ses"); err != nil {
			return page, err
		}
	}
	f := c.Filter
	if f.Parent != nil && *f.Parent == "null" {
		f.Parent = new("")
	}
	var user string
	if f.User != nil {
		user = cmp.Or(*f.User, identity.UserOf(identity.From(ctx).Owner()))
	}
	if f.Directory != "" && identity.From(ctx).Member() {
		// A member's sessions have the real path, however their directory was spelled.
		if at, err := s.placeAt(ctx, f.Directory).Locate(ctx); err == nil {
			f.Directory = at.Directory
		}
	}
	infos, err := s.host.List(ctx, session.ListQuery{
		User:         user,
		Limit:        int(min(in.Limit, maxHostPage)),
		OldestFirst:  c.oldestFirst(),
		AfterID:      c.ID,
		AfterUpdated: c.Updated,
		Directory:    f.Directory,
		Project:      f.Project,
		Subpath:      f.Subpath,
		Parent:       f.Parent,
		Archived:     f.Archived,
		Search:       f.Search,
	})
	position := func(i session.Info) (string, session.Millis) { return i.ID, i.Updated }
	return pageOf(c, infos, position), err
}

func (s *Server) getSession(ctx context.Context, in inSession) (protocol.Data[protocol.Session], error) {
	info, err := s.host.Info(ctx, in.Session)
	return data(sessionOf(info)), err
}

func (s *Server) updateSession(ctx context.Context, in sessionBody[protocol.UpdateSession]) error {
	b := in.Body
	return s.host.Change(ctx, in.Session, session.Changed{
		Title:    b.Title,
		Metadata: b.Metadata,
		Rules:    b.Permissions,
		Archived: b.Archived,
	})
}

func (s *Server) deleteSession(ctx context.Context, in inSession) error {
	return s.host.Delete(ctx, in.Session)
}

func sessionOf(i session.Info) protocol.Session {
	return protocol.Session{
		ID:        i.ID,
		ParentID:  i.Parent,
		ProjectID: i.Project,
		Agent:     i.Agent,
		Model:     modelOf(i.Model),
		Cost:      i.Usage.Cost,
		Tokens:    tokensOf(i.Usage),
		Outcome:   i.Outcome,
		Fork:      forkOf(i.Fork),
		Revert:    revertOf(i.Revert),
		Time: protocol.SessionTime{
			Created:  i.Created,
			Updated:  i.Updated,
			Busy:     i.Busy,
			Idle:     i.Idle,
			Viewed:   i.Viewed,
			Archived: i.Archived,
		},
		Title:       i.Title,
		Subpath:     i.Subpath,
		Metadata:    i.Metadata,
		Permissions: i.Rules,
		Location:    protocol.Location{Directory: i.Directory},
	}
}
