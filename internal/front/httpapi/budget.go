package httpapi

import (
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func budgetRoutes() []route {
	const one = "/api/troupe/session/{sessionID}/budget"
	const day = "/api/troupe/budget"
	return []route{
		jsonRoute(sessionOwner, "GET "+one, "troupe.session.budget.get",
			"Get the budget and spend of a session with its descendants", (*Server).budget),
		jsonRoute(sessionOwner, "PUT "+one, "troupe.session.budget.set", "Replace a session's budget", (*Server).setBudget),
		jsonRoute(sessionOwner, "DELETE "+one, "troupe.session.budget.reset",
			"Return a session to the default budget", (*Server).resetBudget),
		jsonRoute(admins, "GET "+day, "troupe.budget.get", "Get the host's budget for a day, and today's spend", (*Server).dayBudget),
		jsonRoute(admins, "PUT "+day, "troupe.budget.set", "Replace the host's budget for a day", (*Server).setDayBudget),
		jsonRoute(admins, "DELETE "+day, "troupe.budget.reset",
			"Return the host to the default budget for a day", (*Server).resetDayBudget),
	}
}

type account = protocol.Data[session.Account]

func (s *Server) budget(ctx context.Context, in inSession) (account, error) {
	a, err := s.host.Budget(ctx, in.Session)
	return data(a), err
}

func (s *Server) setBudget(ctx context.Context, in sessionBody[protocol.SetBudget]) (account, error) {
	if err := s.host.SetBudget(ctx, in.Session, &in.Body.Budget); err != nil {
		return account{}, err
	}
	return s.budget(ctx, in.inSession)
}

func (s *Server) resetBudget(ctx context.Context, in inSession) (account, error) {
	if err := s.host.SetBudget(ctx, in.Session, nil); err != nil {
		return account{}, err
	}
	return s.budget(ctx, in)
}

func (s *Server) dayBudget(ctx context.Context, _ none) (account, error) {
	a, err := s.host.DayBudget(ctx)
	return data(a), err
}

func (s *Server) setDayBudget(ctx context.Context, in struct{ Body protocol.SetBudget }) (account, error) {
	if err := s.host.SetDayBudget(ctx, &in.Body.Budget); err != nil {
		return account{}, err
	}
	return s.dayBudget(ctx, none{})
}

func (s *Server) resetDayBudget(ctx context.Context, _ none) (account, error) {
	if err := s.host.SetDayBudget(ctx, nil); err != nil {
		return account{}, err
	}
	return s.dayBudget(ctx, none{})
}
