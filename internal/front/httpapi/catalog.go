package httpapi

import (
	"context"
	"slices"

	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/front/protocol"
)

func catalogRoutes() []route {
	return []route{
		jsonRoute(locationUser, "GET /api/config", "config.get",
			"List the config files in force, without their secrets", (*Server).listConfig),
		jsonRoute(locationUser, "GET /api/agent", "agent.list", "List agents, the default one first", (*Server).listAgents),
		jsonRoute(locationUser, "GET /api/agent/{agentID}", "agent.get", "Get an agent", (*Server).getAgent),
		jsonRoute(locationUser, "GET /api/command", "command.list", "List slash commands", (*Server).listCommands),
		jsonRoute(locationUser, "GET /api/skill", "skill.list", "List skills", (*Server).listSkills),
	}
}

// profileAt returns the profile of a request's location: its agents, commands, skills and
// config. Unless it fails, the caller must release the site.
func (s *Server) profileAt(ctx context.Context, in atLocation) (*profile.Profile, site, error) {
	at, err := s.open(ctx, in)
	if err != nil {
		return nil, at, err
	}
	p, err := at.place.Profile()
	if err != nil {
		at.release()
	}
	return p, at, err
}

// fromProfile answers with the part of a location's profile that pick selects.
func fromProfile[T any](ctx context.Context, s *Server, in atLocation, pick func(*profile.Profile) T) (protocol.Located[T], error) {
	p, at, err := s.profileAt(ctx, in)
	if err != nil {
		return protocol.Located[T]{}, err
	}
	defer at.release()
	return located(at.shown, pick(p)), nil
}

// fromPluginProfile is like fromProfile, but includes what plugins add. It waits for the
// plugins to load.
func fromPluginProfile[T any](
	ctx context.Context, s *Server, in atLocation, pick func(*profile.Profile) T,
) (list protocol.Located[T], err error) {
	at, err := s.open(ctx, in)
	if err != nil {
		return list, err
	}
	defer at.release()
	if _, err := at.place.Plugins(ctx); err != nil {
		return list, err
	}
	catalog, err := at.place.Catalog()
	if err != nil {
		return list, err
	}
	return located(at.shown, pick(catalog.Profile)), nil
}

func (s *Server) listConfig(ctx context.Context, in atLocation) ([]protocol.ConfigEntry, error) {
	p, at, err := s.profileAt(ctx, in)
	if err != nil {
		return nil, err
	}
	defer at.release()
	return each(p.Documents, func(d profile.Document) protocol.ConfigEntry {
		return protocol.ConfigEntry{Type: "document", Path: s.offer.Show(d.Path), Info: d.JSON}
	}), nil
}

func (s *Server) listAgents(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Agent], error) {
	return fromPluginProfile(ctx, s, in, func(p *profile.Profile) []protocol.Agent { return each(p.Agents, agentOf) })
}

type inAgent struct {
	atLocation
	Agent string `path:"agentID"`
}

func (s *Server) getAgent(ctx context.Context, in inAgent) (protocol.Located[protocol.Agent], error) {
	all, err := s.listAgents(ctx, in.atLocation)
	if err != nil {
		return protocol.Located[protocol.Agent]{}, err
	}
	i := slices.IndexFunc(all.Data, func(a protocol.Agent) bool { return a.ID == in.Agent })
	if i < 0 {
		missing := notFound(protocol.TagAgentNotFound, "Agent", in.Agent)
		missing.AgentID = in.Agent
		return protocol.Located[protocol.Agent]{}, missing
	}
	return protocol.Located[protocol.Agent]{Location: all.Location, Data: all.Data[i]}, nil
}

func (s *Server) listCommands(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Command], error) {
	return fromPluginProfile(ctx, s, in, func(p *profile.Profile) []protocol.Command {
		return each(p.Commands, func(c profile.Command) protocol.Command {
			return protocol.Command{Name: c.Name, Description: c.Description}
		})
	})
}

func (s *Server) listSkills(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Skill], error) {
	return fromProfile(ctx, s, in, func(p *profile.Profile) []protocol.Skill {
		return each(p.Skills, func(k profile.Skill) protocol.Skill {
			return protocol.Skill{ID: k.ID, Name: k.Name, Description: k.Description, Path: s.offer.Show(k.Path), Content: k.Content}
		})
	})
}

func agentOf(a profile.Agent) protocol.Agent {
	return protocol.Agent{
		ID:          a.ID,
		Name:        a.Name,
		Model:       modelOf(a.Model),
		Description: a.Description,
		Mode:        a.Mode,
		Hidden:      a.Hidden,
		Color:       a.Color,
		Steps:       a.Steps,
		Permissions: orEmpty(a.Rules),
	}
}
