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
	main, err := s.mainCheckout(ctx, in.Project)
	if err != nil {
		return nil, err
	}
	entries, err := s.offer.Worktrees(ctx, main)
	return each(entries, func(e worktree.Entry) protocol.Worktree {
		if e.Linked {
			return protocol.Worktree{Directory: e.Directory, Strategy: "git"}
		}
		return protocol.Worktree{Directory: e.Directory}
	}), err
}

func (s *Server) createWorktree(ctx context.Context, in struct{ Body protocol.CreateWorktree }) (created protocol.Worktree, err error) {
	err = s.changeProject(ctx, in.Body.ProjectRef, func(main workspace.Location) error {
		wanted := directory.NewWorktree{From: in.Body.From, Branch: in.Body.Branch, Directory: in.Body.Directory, Name: in.Body.Name}
		created.Directory, err = s.offer.AddWorktree(ctx, main, wanted)
		return err
	})
	return created, err
}

func (s *Server) removeWorktree(ctx context.Context, in struct{ Body protocol.RemoveWorktree }) error {
	return s.changeProject(ctx, in.Body.ProjectRef, func(main workspace.Location) error {
		return s.offer.RemoveWorktree(ctx, main, in.Body.Directory, in.Body.Force)
	})
}

// refreshWorktrees has nothing to reconcile, since every list is read from git's own record.
func (s *Server) refreshWorktrees(ctx context.Context, in struct{ Body protocol.ProjectRef }) error {
	return s.changeProject(ctx, in.Body, func(workspace.Location) error { return nil })
}

// changeProject calls change with a project's main checkout, and then tells the subscribers of every node.
func (s *Server) changeProject(ctx context.Context, project protocol.ProjectRef, change func(workspace.Location) error) error {
	main, err := s.mainCheckout(ctx, project.ProjectID)
	if err != nil {
		return err
	}
	err = change(main)
	if refused, ok := errors.AsType[*worktree.Error](err); ok {
		e := &protocol.WorktreeError{Tag: protocol.TagWorktree, Name: protocol.TagWorktree}
		e.Data.Message, e.Data.ForceRequired = s.host.Redact(refused.Message), refused.NeedsForce
		return e
	}
	if err == nil {
		s.broadcast([]liveEvent{newLiveEvent("", protocol.EventWorktrees, project)})
	}
	return err
}

// mainCheckout finds a project. Its id is a hash of its path, so the places where it may be are tried.
func (s *Server) mainCheckout(ctx context.Context, project string) (workspace.Location, error) {
	infos, err := s.host.List(ctx, session.ListQuery{Project: project, Limit: maxHostPage})
	if err != nil {
		return workspace.Location{}, err
	}
	places := each(infos, func(info session.Info) string { return workspace.Stored(info).Root })
	places = slices.Concat(slices.Compact(places), []string{s.options.Directory}, s.locatedProjects.list())
	if folder := s.offer.DefaultWorktreeFolder(project); folder != "" {
		entries, _ := os.ReadDir(folder) // Most projects have no worktrees.
		for _, entry := range entries {
			places = append(places, filepath.Join(folder, entry.Name()))
		}
	}
	for _, place := range places {
		if l, err := workspace.Resolve(place); err == nil && l.Project == project {
			return workspace.Resolve(l.Canonical())
		}
	}
	e := notFound(protocol.TagProjectNotFound, "Project", project)
	e.ProjectID = project
	return workspace.Location{}, e
}
