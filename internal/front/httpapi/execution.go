package httpapi

import (
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func executionRoutes() []route {
	return []route{
		jsonRoute(ownOnly, "GET /api/session/active", "session.active", "List the busy sessions", (*Server).active),
		jsonRoute(sessionOwner, "POST /api/session/{sessionID}/interrupt", "session.interrupt",
			"Begin to cancel a session's work", (*Server).interrupt),
		longLived(noContentRoute(sessionOwner, "POST /api/experimental/session/{sessionID}/wait", "session.wait",
			"Wait until a session is not busy", (*Server).wait)),
	}
}

func (s *Server) active(ctx context.Context, _ none) (protocol.Data[map[string]protocol.Active], error) {
	ids, err := s.host.Active(ctx)
	active := make(map[string]protocol.Active, len(ids))
	for _, id := range ids {
		active[id] = protocol.Active{Type: "running"}
	}
	return data(active), err
}

type interruption struct {
	inSession
	Resume bool `query:"resume" doc:"Go on with steering input once the work has stopped."`
	Drop   bool `query:"drop" doc:"Discard pending input."`
	All    bool `query:"all" doc:"End background work too."`
}

func (s *Server) interrupt(ctx context.Context, in interruption) (protocol.Interrupted, error) {
	interrupted, err := s.host.Interrupt(ctx, in.Session, session.Interrupt{Resume: in.Resume, Drop: in.Drop, All: in.All})
	return protocol.Interrupted{Interrupted: interrupted}, err
}

func (s *Server) wait(ctx context.Context, in inSession) error {
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	return s.host.Wait(ctx, in.Session)
}
