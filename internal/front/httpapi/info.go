package httpapi

import (
	"context"
	"encoding/json"
	"os"

	"github.com/troupe/troupe/internal/front/protocol"
)

func infoRoutes() []route {
	return []route{
		jsonRoute(anyone, "GET /healthz", "health", "Check that the process answers", (*Server).health),
		jsonRoute(anyone, "GET /readyz", "ready", "Check that the host takes new work", (*Server).ready),
		jsonRoute(anyUser, "GET /openapi.json", "openapi", "Get this document", (*Server).describeAPI),
		jsonRoute(anyUser, "GET /api/info", "server.info", "Describe the server", (*Server).info),
		jsonRoute(locationUser, "GET /api/location", "location.get", "Resolve a location", (*Server).location),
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
		URLs:     s.addresses(),
		Paths:    protocol.Paths{Tmp: os.TempDir()},
	}, nil
}
