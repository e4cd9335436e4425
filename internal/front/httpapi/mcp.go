package httpapi

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/tool/mcp"
)

const (
	// maxServerName bounds the name of an MCP server that a client adds.
	maxServerName = 256
	// maxMembersServerBytes bounds the config of one that a member adds, which every node keeps in memory.
	maxMembersServerBytes = 64 << 10
)

func mcpRoutes() []route {
	return []route{
		jsonRoute(locationUser, "GET /api/mcp", "mcp.list", "List MCP servers and their status", (*Server).listMCP),
		jsonRoute(locationUser, "GET /api/mcp/resource", "mcp.resource.catalog",
			"List the MCP servers' resources", (*Server).listResources),
		everywhere(noContentRoute(locationUser, "PUT /api/experimental/mcp/{server}", "mcp.add",
			"Add or replace an MCP server until the host ends", (*Server).addMCP)),
		everywhere(noContentRoute(locationUser, "DELETE /api/experimental/mcp/{server}", "mcp.remove",
			"Remove an MCP server until the host ends", (*Server).removeMCP)),
	}
}

type inMCP struct {
	atLocation
	Server string `path:"server"`
}

type mcpAddition struct {
	inMCP
	Body protocol.AddMCP
}

func (s *Server) listMCP(ctx context.Context, in atLocation) (protocol.Located[[]mcp.Status], error) {
	return fromProfile(ctx, s, in, func(p *profile.Profile) []mcp.Status {
		return orEmpty(s.withPeersFailures(ctx, p.Scope(), s.offer.MCP.Status(p.Scope(), p.MCP)))
	})
}

func (s *Server) listResources(ctx context.Context, in atLocation) (protocol.Located[mcp.Catalog], error) {
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	return fromProfile(ctx, s, in, func(p *profile.Profile) mcp.Catalog {
		c := s.offer.MCP.Resources(ctx, p.Scope(), p.MCP)
		return mcp.Catalog{Resources: orEmpty(c.Resources), Templates: orEmpty(c.Templates)}
	})
}

// profileOnAnyNode returns a location's scope on this node, and its profile. Every node must
// keep a change for a managed workspace, which may come to it. Those that lack it go by the host's profile.
func (s *Server) profileOnAnyNode(ctx context.Context, in atLocation) (identity.Scope, *profile.Profile, error) {
	p, at, err := s.profileAt(ctx, in)
	at.release()
	if errors.Is(err, port.ErrMoved) {
		p, err = at.place.HostProfile()
	}
	return s.offer.At(at.place.User(), at.shown.Directory).Scope(), p, err
}

func (s *Server) addMCP(ctx context.Context, in mcpAddition) error {
	if len(in.Server) > maxServerName {
		return invalidAt(protocol.KindParams, "Expected a name of at most 256 bytes", `["server"]`)
	}
	if identity.From(ctx).Member() && len(in.Body.Config) > maxMembersServerBytes {
		return invalidAt(protocol.KindPayload, "Expected a config of at most 64 KiB", `["config"]`)
	}
	scope, p, err := s.profileOnAnyNode(ctx, in.atLocation)
	if err != nil {
		return err
	}
	server, err := config.ParseMCP(in.Body.Config)
	if err != nil {
		return err
	}
	if err := s.host.Ready(); err != nil {
		return err
	}
	if err := p.Policies.MCP(in.Server); err != nil {
		return invalid(protocol.KindPayload, fmt.Sprintf("the MCP server %q: %v", in.Server, err))
	}
	if err := s.offer.MCP.Add(scope, in.Server, server); err != nil {
		return invalid(protocol.KindPayload, err.Error())
	}
	s.auditMCP(ctx, "mcp.add", scope, in.Server)
	return nil
}

// auditMCP records a change to a user's servers, on the node that the client has asked.
func (s *Server) auditMCP(ctx context.Context, action string, at identity.Scope, server string) {
	if at.User != "" && replyToPeer(ctx) == nil {
		s.host.Audit.Record(ctx, audit.Entry{Action: action, Subject: at.User, Target: server, Detail: s.offer.Show(at.Directory)})
	}
}

func (s *Server) removeMCP(ctx context.Context, in inMCP) error {
	scope, p, err := s.profileOnAnyNode(ctx, in.atLocation)
	if err != nil {
		return err
	}
	removed, err := s.offer.MCP.Remove(scope, in.Server, p.MCP)
	if err != nil {
		return invalid(protocol.KindPayload, err.Error())
	}
	if removed {
		s.auditMCP(ctx, "mcp.remove", scope, in.Server)
		return nil
	}
	missing := notFound(protocol.TagMCPServerNotFound, "MCP server", in.Server)
	missing.Server = in.Server
	return missing
}
