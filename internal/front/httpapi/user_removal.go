package httpapi

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
)

// removalWait is how long a request waits for a removal, which goes on without it.
const removalWait = 20 * time.Second

func removalRoutes() []route {
	return []route{
		jsonRoute(admins, "DELETE "+userPath, "troupe.user.remove",
			"Remove a user: revoke their tokens, forget their secrets and stop their work", (*Server).removeUser),
		jsonRoute(admins, "DELETE "+userPath+"/data", "troupe.user.erase",
			"Erase the data of a removed user, who is named by id", (*Server).eraseUser),
	}
}

type userRemoval struct {
	inUser
	Erase bool `query:"erase" doc:"Also erases their sessions, workspaces, tasks and all else that is theirs."`
}

func (s *Server) removeUser(ctx context.Context, in userRemoval) (oneUser, error) {
	u, err := s.latestNamed(ctx, in.Name)
	if err != nil {
		return oneUser{}, err
	}
	return s.remove(ctx, u, in.Erase)
}

// latestNamed returns the user who has a name, or else the last who had it, so that a removal can be repeated.
func (s *Server) latestNamed(ctx context.Context, name string) (users.User, error) {
	latest, missing := s.host.Users.Named(ctx, name)
	if !errors.Is(missing, users.ErrNoUser) {
		return latest, missing
	}
	all, err := s.host.Users.List(ctx)
	if err != nil {
		return latest, err
	}
	for _, u := range all {
		if strings.EqualFold(u.Name, name) && u.Created.After(latest.Created) {
			latest, missing = u, nil
		}
	}
	return latest, missing
}

func (s *Server) eraseUser(ctx context.Context, in inUser) (oneUser, error) {
	if err := s.host.Users.Sync(ctx); err != nil {
		return oneUser{}, err
	}
	u, err := s.host.Users.Get(in.Name)
	if err != nil {
		return oneUser{}, err
	}
	if u.Removed == nil {
		return oneUser{}, fmt.Errorf("%w: %s has not been removed. `troupe user remove %s --erase` does both", session.ErrConflict, u.ID, u.Name)
	}
	return s.remove(ctx, u, true)
}

func (s *Server) remove(ctx context.Context, before users.User, erase bool) (oneUser, error) {
	// An admin who removes themselves ends their own request's access.
	ctx, cancel := s.whileOpen(context.WithoutCancel(ctx))
	defer cancel()
	if _, err := s.host.Users.Remove(ctx, before.ID, erase); err != nil {
		return oneUser{}, err
	}
	if before.Removed == nil {
		s.host.Audit.Record(ctx, audit.Entry{Action: "user.remove", Subject: before.ID})
	}
	if erase && (before.Removed == nil || !before.Removed.Erase) {
		s.host.Audit.Record(ctx, audit.Entry{Action: "user.erase", Subject: before.ID})
	}

	ctx, cancel = context.WithTimeout(ctx, removalWait)
	defer cancel()
	u, err := s.host.AwaitRemoval(ctx, before.ID)
	return data(s.userOf(u)), err
}
