package httpapi

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
)

// standingsAtOnce bounds the users whose disks one request measures at a time.
const standingsAtOnce = 4

// Usage tells what users have spent.
type Usage interface {
	// Report has only a member's own usage, whatever the query says.
	Report(ctx context.Context, q session.UsageQuery) (session.UsageReport, error)
	// Accounts returns the budgets and the spend of an owner.
	Accounts(ctx context.Context, owner string) (day, month session.Account, err error)
}

// Disks measures the room that an owner's work takes.
type Disks interface {
	Measure(ctx context.Context, owner string) (session.Disk, error)
}

func usageRoutes() []route {
	return []route{
		jsonRoute(ownOnly, "GET /api/troupe/usage", "troupe.usage.report",
			"Report cost, tokens and steps by day, user and model", (*Server).usage),
		jsonRoute(inputOwner, "GET /api/troupe/usage/limits", "troupe.usage.limits",
			"Show users' budgets and limits on disk, beside what they have used", (*Server).standings),
	}
}

type usageQuery struct {
	From  string   `query:"from" doc:"The first day in UTC, such as 2026-01-31. The default is 29 days before the last."`
	To    string   `query:"to" doc:"The last day. The default is today."`
	User  string   `query:"user" doc:"A user's name or id. A member gets only their own usage."`
	Model string   `query:"model" doc:"A model as provider/name, or a provider."`
	Group []string `query:"group" doc:"Any of day, user and model, in the order to sort by. The default is all three."`
}

func (s *Server) usage(ctx context.Context, in usageQuery) (protocol.Data[session.UsageReport], error) {
	q := session.UsageQuery{From: in.From, To: in.To, User: in.User, Model: in.Model}
	for _, key := range in.Group {
		q.Group = append(q.Group, session.UsageKey(key))
	}
	report, err := s.host.Usage.Report(ctx, q)
	return data(report), err
}

type standingQuery struct {
	User string `query:"user" doc:"A user's name. The default is the member who asks, or for an admin all who have a limit."`
	Disk bool   `query:"disk" doc:"Also measures the disk of users who have no limit on it, and lists them."`
}

func (s *Server) standings(ctx context.Context, in standingQuery) (protocol.Data[[]session.Standing], error) {
	selected, err := s.standingUsers(ctx, in)
	if err != nil {
		return protocol.Data[[]session.Standing]{}, err
	}
	standings := make([]session.Standing, len(selected))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(standingsAtOnce)
	for i, u := range selected {
		group.Go(func() (err error) {
			standings[i], err = s.standingOf(ctx, u, in.Disk)
			return err
		})
	}
	return data(standings), group.Wait()
}

func (s *Server) standingUsers(ctx context.Context, in standingQuery) (selected []users.User, err error) {
	if in.User != "" {
		u, err := s.userNamed(ctx, in.User)
		return []users.User{u}, err
	}
	caller := identity.From(ctx)
	all, err := s.host.Users.List(ctx)
	for _, u := range all {
		limits := s.host.Users.RightsOf(u).Limits
		limited := limits.Day != session.Budget{} || limits.Month != session.Budget{} || limits.DiskBytes > 0
		if u.Removed == nil && caller.Sees(u.ID) && (limited || in.Disk || caller.Member()) {
			selected = append(selected, u)
		}
	}
	return selected, err
}

func (s *Server) standingOf(ctx context.Context, u users.User, withDisk bool) (standing session.Standing, err error) {
	owner := identity.Caller{User: u.ID}.Owner()
	standing.User = u.ID
	standing.Day, standing.Month, err = s.host.Usage.Accounts(ctx, owner)
	if err != nil || (!withDisk && s.host.Users.RightsOf(u).DiskBytes == 0) {
		return standing, err
	}
	disk, err := s.host.Disks.Measure(ctx, owner)
	standing.Disk = &disk
	return standing, err
}
