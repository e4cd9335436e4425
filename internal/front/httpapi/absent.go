package httpapi

import (
	"context"

	"github.com/troupe/troupe/internal/front/protocol"
)

// absentRoutes answer with empty results for features that Troupe lacks, but that OpenCode's
// clients always ask about.
func absentRoutes() []route {
	return []route{
		jsonRoute(locationUser, "GET /api/reference", "reference.list", "List references: there are none", (*Server).listNothing),
		jsonRoute(anyUser, "GET /api/experimental/session/{sessionID}/terminal", "session.terminal.list",
			"List terminals: there are none", (*Server).listTerminals),
		jsonRoute(anyUser, "GET /api/experimental/migration/v1", "migration.v1.status",
			"Say that there is nothing to migrate", (*Server).migration),
		jsonRoute(locationUser, "GET /api/experimental/usage/limits", "usage.limits",
			"Get an OpenCode Console allowance: there is none", (*Server).usageLimits),
	}
}

func (s *Server) listNothing(ctx context.Context, in atLocation) (protocol.Located[[]object], error) {
	location, err := s.resolve(ctx, in)
	return located(location, []object{}), err
}

// listTerminals does not look for the session: OpenCode's terminal UI asks while
// it is still creating it.
func (s *Server) listTerminals(context.Context, inSession) (protocol.Data[[]object], error) {
	return data([]object{}), nil
}

func (s *Server) migration(context.Context, none) (protocol.Migration, error) {
	return protocol.Migration{Status: "completed"}, nil
}

func (s *Server) usageLimits(ctx context.Context, in atLocation) (protocol.Located[*object], error) {
	location, err := s.resolve(ctx, in)
	return located[*object](location, nil), err
}
