package httpapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/workspace"
)

func projectRoutes() []route {
	return []route{
		jsonRoute(ownOnly, "GET /api/project", "project.list",
			"List the projects of the latest sessions, and the server's own or those granted", (*Server).listProjects),
		jsonRoute(locationUser, "GET /api/vcs", "vcs.get", "Get a checkout's branches", (*Server).getVCS),
	}
}

func (s *Server) listProjects(ctx context.Context, _ none) ([]protocol.ProjectInfo, error) {
	infos, err := s.host.List(ctx, session.ListQuery{Limit: maxHostPage})
	if err != nil {
		return nil, err
	}
	var known []workspace.Location
	spans := map[string]protocol.ProjectTime{}
	for _, info := range infos {
		if _, seen := spans[info.Directory]; !seen {
			known = append(known, workspace.Stored(info))
		}
		spans[info.Directory] = widen(spans[info.Directory], info.Created, info.Updated)
	}
	for _, dir := range s.ownDirectories(ctx) {
		if _, seen := spans[dir]; !seen {
			known = append(known, workspace.Location{Directory: dir})
			spans[dir] = widen(protocol.ProjectTime{}, s.started, s.started)
		}
	}
	// Resolve them concurrently, so that any number of hung directories cost one timeout.
	var resolving sync.WaitGroup
	for i, stored := range known {
		resolving.Go(func() {
			if l, err := s.placeAt(ctx, stored.Directory).Locate(ctx); !errors.Is(err, workspace.ErrHung) {
				known[i] = l
			}
		})
	}
	resolving.Wait()
	projects := []protocol.ProjectInfo{}
	for _, l := range known {
		if l.Project != "" { // Otherwise the directory has gone.
			projects = addProject(projects, l, spans[l.Directory])
		}
	}
	return projects, nil
}

// ownDirectories returns the server's directory, or for a member those that are granted.
func (s *Server) ownDirectories(ctx context.Context) []string {
	if caller := identity.From(ctx); caller.Member() {
		return s.offer.Sandboxes.For(caller.Owner()).Directories()
	}
	return []string{s.options.Directory}
}

func addProject(projects []protocol.ProjectInfo, l workspace.Location, span protocol.ProjectTime) []protocol.ProjectInfo {
	i := slices.IndexFunc(projects, func(p protocol.ProjectInfo) bool { return p.ID == l.Project })
	if i < 0 {
		i = len(projects)
		projects = append(projects, protocol.ProjectInfo{
			ID:        l.Project,
			Canonical: l.Canonical(),
			VCS:       vcsOf(l),
			Sandboxes: []string{},
		})
	}
	p := &projects[i]
	p.Time = widen(p.Time, span.Created, span.Updated)
	if l.Root != l.Canonical() && !slices.Contains(p.Sandboxes, l.Root) {
		p.Sandboxes = append(p.Sandboxes, l.Root)
	}
	return projects
}

// widen extends t to include the times first and last.
func widen(t protocol.ProjectTime, first, last session.Millis) protocol.ProjectTime {
	last = max(t.Updated, last)
	return protocol.ProjectTime{Created: min(cmp.Or(t.Created, first), first), Updated: last, Active: last}
}

func (s *Server) getVCS(ctx context.Context, in atLocation) (reply protocol.Located[protocol.VCS], err error) {
	at, err := s.open(ctx, in)
	if err != nil {
		return reply, err
	}
	defer at.release()
	current, trunk := at.Branches()
	return located(at.shown, protocol.VCS{Provider: vcsOf(at.Location), Branch: protocol.Branch{Current: current, Default: trunk}}), nil
}

func vcsOf(l workspace.Location) string {
	if l.Git {
		return "git"
	}
	return ""
}
