package httpapi

import (
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/workspace"
)

func workspaceRoutes() []route {
	const all = "/api/troupe/workspace"
	const one = all + "/{workspaceID}"
	return []route{
		jsonRoute(inputOwner, "POST "+all, "troupe.workspace.create",
			"Clone a repository into a managed workspace, and run its setup", (*Server).createWorkspace),
		jsonRoute(ownOnly, "GET "+all, "troupe.workspace.list", "List managed workspaces, newest first", (*Server).listWorkspaces),
		jsonRoute(workspaceOwner, "GET "+one, "troupe.workspace.get", "Get a managed workspace", (*Server).getWorkspace),
		noContentRoute(workspaceOwner, "DELETE "+one, "troupe.workspace.delete",
			"Erase a managed workspace with its files", (*Server).deleteWorkspace),
		jsonRoute(workspaceOwner, "POST "+one+"/push", "troupe.workspace.push",
			"Commit a workspace's changes, and push them to a branch", (*Server).pushWorkspace),
	}
}

type inWorkspace struct {
	Workspace string `path:"workspaceID"`
}

type oneWorkspace = protocol.Data[session.Workspace]

func (s *Server) createWorkspace(ctx context.Context, in struct{ Body session.NewWorkspace }) (oneWorkspace, error) {
	w, err := s.host.Workspaces.Create(ctx, in.Body)
	return data(w), err
}

func (s *Server) getWorkspace(ctx context.Context, in inWorkspace) (oneWorkspace, error) {
	w, err := s.host.Workspaces.Get(ctx, in.Workspace)
	return data(w), err
}

type workspaceQuery struct {
	Limit  uint64 `query:"limit" min:"1" doc:"The default is 50. A page never has more than 1,000."`
	Cursor string `query:"cursor"`
}

func (s *Server) listWorkspaces(ctx context.Context, in workspaceQuery) (page protocol.Page[session.Workspace], err error) {
	var after cursor
	if in.Cursor != "" {
		after, err = parseCursor(in.Cursor, workspace.ManagedPrefix)
		if err != nil {
			return page, err
		}
	}
	q := session.WorkspaceQuery{Limit: int(min(in.Limit, maxHostPage)), AfterID: after.ID, AfterCreated: after.Updated}
	found, err := s.host.Workspaces.List(ctx, q)
	page = pageOf(cursor{}, orEmpty(found), func(w session.Workspace) (string, session.Millis) { return w.ID, w.Created })
	page.Cursor.Previous = nil // The list is read in one direction only.
	return page, err
}

type workspaceDeletion struct {
	inWorkspace
	Force bool `query:"force" doc:"Stops the workspace's sessions, and discards its unpushed work."`
}

func (s *Server) deleteWorkspace(ctx context.Context, in workspaceDeletion) error {
	return s.host.Workspaces.Delete(ctx, in.Workspace, in.Force)
}

type workspacePush struct {
	inWorkspace
	Body session.NewPush
}

func (s *Server) pushWorkspace(ctx context.Context, in workspacePush) (protocol.Data[session.Push], error) {
	push, err := s.host.Workspaces.Push(ctx, in.Workspace, in.Body)
	return data(push), err
}
