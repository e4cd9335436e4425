package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"os"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/workspace"
)

func infoRoutes() []route {
	return []route{
		public(jsonRoute("GET /healthz", "health", "Check that the process answers", (*Server).health)),
		public(jsonRoute("GET /readyz", "ready", "Check that the host takes new work", (*Server).ready)),
		jsonRoute("GET /openapi.json", "openapi", "Get this document", (*Server).describeAPI),
		jsonRoute("GET /api/info", "server.info", "Describe the server", (*Server).info),
		jsonRoute("GET /api/location", "location.get", "Resolve a location", (*Server).location),
	}
}

func (s *Server) health(context.Context, none) (protocol.Health, error) {
	return protocol.Health{Status: "ok"}, nil
}

func (s *Server) ready(context.Context, none) (protocol.Health, error) {
	if s.node.Admin.Draining() {
		return protocol.Health{}, errDrained
	}
	return protocol.Health{Status: "ok"}, s.host.Ready()
}

func (s *Server) describeAPI(context.Context, none) (json.RawMessage, error) { return s.document() }

func (s *Server) info(context.Context, none) (protocol.ServerInfo, error) {
	hostname, _ := os.Hostname() // It is optional.
	return protocol.ServerInfo{
		Version:  protocol.Version,
		PID:      os.Getpid(),
		Hostname: hostname,
		URLs:     orEmpty(s.options.URLs),
		Paths:    protocol.Paths{Tmp: os.TempDir()},
	}, nil
}

// atLocation is the input of the routes that are about a directory.
type atLocation struct {
	Directory string `query:"location[directory]" doc:"An absolute path. The default is the server's directory."`
	Header    string `header:"x-opencode-directory" doc:"The same, URL-encoded. The query wins."`
}

func (s *Server) resolve(in atLocation) (workspace.Location, error) {
	if decoded, err := url.PathUnescape(in.Header); err == nil {
		in.Header = decoded // Otherwise it was not encoded, and its % is part of the name.
	}
	directory := cmp.Or(in.Directory, in.Header, s.options.Directory)
	location, err := workspace.Resolve(directory)
	if errors.Is(err, session.ErrNoDirectory) {
		e := notFound(protocol.TagLocationNotFound, "Location", directory)
		e.Location.Directory = directory
		return location, e
	}
	return location, err
}

func (s *Server) location(_ context.Context, in atLocation) (protocol.LocationInfo, error) {
	l, err := s.resolve(in)
	if err == nil {
		s.locatedProjects.add(l.Canonical())
	}
	return protocol.LocationInfo{
		Directory: l.Directory,
		Project:   protocol.Project{ID: l.Project, Directory: l.Root, Canonical: l.Canonical()},
	}, err
}
