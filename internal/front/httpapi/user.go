package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	usersPath = "/api/troupe/user"
	userPath  = usersPath + "/{name}"
)

func userRoutes() []route {
	return []route{
		jsonRoute(ownOnly, "GET /api/troupe/me", "troupe.me", "Get the user who asks, and the token in use", (*Server).me),
		jsonRoute(admins, "POST "+usersPath, "troupe.user.add", "Add a user", (*Server).addUser),
		jsonRoute(admins, "GET "+usersPath, "troupe.user.list", "List the users", (*Server).listUsers),
		jsonRoute(admins, "GET "+userPath, "troupe.user.get", "Get a user", (*Server).getUser),
		jsonRoute(admins, "PATCH "+userPath, "troupe.user.update",
			"Change a user's role, directories, limits or use of the host's keys", (*Server).updateUser),
		jsonRoute(inputOwner, "POST "+userPath+"/token", "troupe.user.token.create",
			"Make a token, whose secret is shown this once", (*Server).createToken),
		jsonRoute(inputOwner, "GET "+userPath+"/token", "troupe.user.token.list", "List a user's tokens", (*Server).listTokens),
		noContentRoute(inputOwner, "DELETE "+userPath+"/token/{tokenID}", "troupe.user.token.revoke",
			"Revoke a token, with those that it has made", (*Server).revokeToken),
	}
}

type inUser struct {
	Name string `path:"name"`
}

type oneUser = protocol.Data[protocol.UserInfo]

// userNamed returns the user of a route's path. It refuses a member any name but their own,
// whether or not somebody has it.
func (s *Server) userNamed(ctx context.Context, name string) (users.User, error) {
	caller := identity.From(ctx)
	if !caller.Member() {
		return s.host.Users.Named(ctx, name)
	}
	own, err := s.host.Users.Get(caller.User)
	if err == nil && !strings.EqualFold(own.Name, name) {
		s.host.Audit.Refuse(ctx, audit.Entry{Action: "user.use", Target: name, Detail: errForAdmins.Message})
		return users.User{}, errForAdmins
	}
	return own, err
}

func (s *Server) me(ctx context.Context, _ none) (protocol.Data[protocol.Me], error) {
	u, err := s.host.Users.Get(identity.From(ctx).User)
	me := protocol.Me{UserInfo: s.userOf(u)}
	if access := accessOf(ctx); access != nil && access.Token.ID != "" {
		me.Token = new(tokenOf(access.Token))
	}
	return data(me), err
}

func (s *Server) addUser(ctx context.Context, in struct{ Body protocol.NewUser }) (oneUser, error) {
	u := users.User{Name: in.Body.Name}
	if err := s.findGrants(&in.Body.UserChange); err != nil {
		return oneUser{}, err
	}
	if err := applyChange(&u, in.Body.UserChange); err != nil {
		return oneUser{}, err
	}
	u, err := s.host.Users.Add(ctx, u)
	if err != nil {
		return oneUser{}, err
	}
	s.noteUserChange(ctx, "user.add", u, in.Body.UserChange)
	return data(s.userOf(u)), nil
}

type userQuery struct {
	Removed bool `query:"removed" doc:"Also lists those who have been removed."`
}

func (s *Server) listUsers(ctx context.Context, in userQuery) (protocol.Data[[]protocol.UserInfo], error) {
	all, err := s.host.Users.List(ctx)
	all = slices.DeleteFunc(all, func(u users.User) bool { return u.Removed != nil && !in.Removed })
	return data(each(all, s.userOf)), err
}

func (s *Server) getUser(ctx context.Context, in inUser) (oneUser, error) {
	u, err := s.userNamed(ctx, in.Name)
	return data(s.userOf(u)), err
}

type userUpdate struct {
	inUser
	Body protocol.UserChange
}

func (s *Server) updateUser(ctx context.Context, in userUpdate) (oneUser, error) {
	u, err := s.userNamed(ctx, in.Name)
	if err != nil {
		return oneUser{}, err
	}
	if err := s.findGrants(&in.Body); err != nil {
		return oneUser{}, err
	}
	u, err = s.host.Users.Update(ctx, u.ID, func(u *users.User) error { return applyChange(u, in.Body) })
	if err != nil {
		return oneUser{}, err
	}
	s.noteUserChange(ctx, "user.change", u, in.Body)
	return data(s.userOf(u)), nil
}

// noteUserChange tells the audit stream of a change.
func (s *Server) noteUserChange(ctx context.Context, action string, u users.User, change protocol.UserChange) {
	detail, _ := json.Marshal(change) // It has come from JSON.
	s.host.Audit.Record(context.WithoutCancel(ctx), audit.Entry{Action: action, Subject: u.ID, Detail: string(detail)})
}

// findGrants puts real paths in the place of the directories that a change grants, and refuses what no member may have.
func (s *Server) findGrants(c *protocol.UserChange) (err error) {
	for _, directories := range [][]string{c.Directories, c.Grant} {
		for i, dir := range directories {
			directories[i], err = s.offer.Sandboxes.CheckGrant(dir)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func applyChange(u *users.User, c protocol.UserChange) error {
	for _, name := range c.Reset {
		switch name {
		case "hostKeys":
			u.HostKeys = nil
		case "day":
			u.Limits.Day = nil
		case "month":
			u.Limits.Month = nil
		case "running":
			u.Limits.Running = nil
		case "diskBytes":
			u.Limits.DiskBytes = nil
		default:
			return invalidAt(protocol.KindPayload, fmt.Sprintf("Expected hostKeys, day, month, running or diskBytes, got %.40q", name), `["reset"]`)
		}
	}
	u.Role = cmp.Or(users.Role(c.Role), u.Role)
	u.HostKeys = cmp.Or(c.HostKeys, u.HostKeys)
	u.Limits = users.OwnLimits{
		Day:       cmp.Or(c.Limits.Day, u.Limits.Day),
		Month:     cmp.Or(c.Limits.Month, u.Limits.Month),
		Running:   cmp.Or(c.Limits.Running, u.Limits.Running),
		DiskBytes: cmp.Or(c.Limits.DiskBytes, u.Limits.DiskBytes),
	}
	if c.Directories != nil {
		u.Directories = c.Directories
	}
	u.Directories = slices.Concat(u.Directories, c.Grant)
	for _, path := range c.Withdraw {
		i := slices.Index(u.Directories, filepath.Clean(path))
		if i < 0 {
			i = slices.Index(u.Directories, workspace.FollowLinks(path))
		}
		if i < 0 {
			return invalidAt(protocol.KindPayload, fmt.Sprintf("%s has no grant of %.200q to withdraw", u.Name, path), `["withdraw"]`)
		}
		u.Directories = slices.Delete(u.Directories, i, i+1)
	}
	return nil
}

func (s *Server) userOf(u users.User) protocol.UserInfo {
	rights := s.host.Users.RightsOf(u)
	shown := protocol.UserInfo{
		ID:          u.ID,
		Name:        u.Name,
		Role:        string(u.Role),
		Created:     millisOf(u.Created),
		Directories: orEmpty(rights.Directories),
		HostKeys:    rights.HostKeys,
		Limits:      protocol.UserLimits{Day: &rights.Day, Month: &rights.Month, Running: &rights.Running, DiskBytes: &rights.DiskBytes},
		Defaults:    []string{},
		Issuer:      u.Issuer,
		Subject:     u.Subject,
	}
	if u.Removed != nil {
		shown.Removed = millisOf(u.Removed.At)
		shown.Stopping = !u.Removed.Stopped
		shown.Erasing = u.Removed.Erase && !u.Removed.Erased
		shown.Erased = u.Removed.Erased
	}
	unset := map[string]bool{
		"hostKeys":  u.HostKeys == nil,
		"day":       u.Limits.Day == nil,
		"month":     u.Limits.Month == nil,
		"running":   u.Limits.Running == nil,
		"diskBytes": u.Limits.DiskBytes == nil,
	}
	for name, follows := range unset {
		if follows {
			shown.Defaults = append(shown.Defaults, name)
		}
	}
	slices.Sort(shown.Defaults)
	return shown
}

// millisOf keeps the zero time zero.
func millisOf(t time.Time) session.Millis {
	if t.IsZero() {
		return 0
	}
	return session.Millis(t.UnixMilli())
}
