package httpapi

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/worktree"
)

func worktreeRoutes() []route {
	return []route{
		jsonRoute(inputOwner, "GET /api/worktree", "worktree.list", "List a project's checkouts, the newest first", (*Server).listWorktrees),
		jsonRoute(inputOwner, "POST /api/worktree", "worktree.create", "Add a linked worktree to a project", (*Server).createWorktree),
		noContentRoute(inputOwner, "DELETE /api/worktree", "worktree.remove", "Remove a linked worktree", (*Server).removeWorktree),
		noContentRoute(inputOwner, "POST /api/worktree/refresh", "worktree.refresh",
			"Have clients list a project's checkouts again", (*Server).refreshWorktrees),
	}
}

type inProject struct {
	Project string `query:"projectID"`
}

func (s *Server) listWorktrees(ctx context.Context, in inProject) ([]protocol.Worktree, error) {
	if in.Project == "" {
		return nil, invalidAt(protocol.KindQuery, "Missing key", `["projectID"]`)
	}
	project, err := s.findProject(ctx, in.Project)
	if err != nil {
		return nil, err
	}
	entries, err := project.Worktrees(ctx)
	return each(entries, func(e worktree.Entry) protocol.Worktree {
		if e.Linked {
			return protocol.Worktree{Directory: e.Directory, Strategy: "git"}
		}
		return protocol.Worktree{Directory: e.Directory}
	}), err
}

func (s *Server) createWorktree(ctx context.Context, in struct{ Body protocol.CreateWorktree }) (created protocol.Worktree, err error) {
	err = s.changeProject(ctx, in.Body.ProjectRef, func(project directory.Project) error {
		wanted := directory.NewWorktree{From: in.Body.From, Branch: in.Body.Branch, Directory: in.Body.Directory, Name: in.Body.Name}
		created.Directory, err = project.AddWorktree(ctx, wanted)
		return err
	})
	return created, err
}

func (s *Server) removeWorktree(ctx context.Context, in struct{ Body protocol.RemoveWorktree }) error {
	return s.changeProject(ctx, in.Body.ProjectRef, func(project directory.Project) error {
		return project.RemoveWorktree(ctx, in.Body.Directory, in.Body.Force)
	})
}

// refreshWorktrees has nothing to reconcile, since every list is read from git's own record.
func (s *Server) refreshWorktrees(ctx context.Context, in struct{ Body protocol.ProjectRef }) error {
	return s.changeProject(ctx, in.Body, func(directory.Project) error { return nil })
}

// changeProject calls change with a project, and then tells the subscribers of every node.
func (s *Server) changeProject(ctx context.Context, project protocol.ProjectRef, change func(directory.Project) error) error {
	found, err := s.findProject(ctx, project.ProjectID)
	if err != nil {
		return err
	}
	err = change(found)
	if refused, ok := errors.AsType[*worktree.Error](err); ok {
		e := &protocol.WorktreeError{Tag: protocol.TagWorktree, Name: protocol.TagWorktree}
		e.Data.Message = s.host.Vault.Secrets(identity.From(ctx).Owner()).Redact(refused.Message)
		e.Data.ForceRequired = refused.NeedsForce
		return e
	}
	if err == nil {
		s.broadcast([]liveEvent{newLiveEvent(identity.Scope{User: identity.From(ctx).Owner()}, protocol.EventWorktrees, project)})
	}
	return err
}

// findProject finds a project that the caller may use. Its id is a hash of its path, so the places where it may be are tried.
func (s *Server) findProject(ctx context.Context, project string) (directory.Project, error) {
	infos, err := s.host.List(ctx, session.ListQuery{Project: project, Limit: maxHostPage})
	if err != nil {
		return directory.Project{}, err
	}
	places := each(infos, func(info session.Info) string { return workspace.Stored(info).Root })
	places = slices.Concat(slices.Compact(places), s.ownDirectories(ctx), s.locatedProjects.of(identity.From(ctx).Owner()))
	if folder := s.offer.DefaultWorktreeFolder(project); folder != "" {
		entries, _ := os.ReadDir(folder) // Most projects have no worktrees.
		for _, entry := range entries {
			places = append(places, filepath.Join(folder, entry.Name()))
		}
	}
	for _, place := range places {
		if found, err := s.placeAt(ctx, place).Project(); err == nil && found.ID() == project {
			return found, nil
		}
	}
	e := notFound(protocol.TagProjectNotFound, "Project", project)
	e.ProjectID = project
	return directory.Project{}, e
}
