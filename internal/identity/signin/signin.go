// Package signin turns a person whom an issuer vouches for into a user with a token.
//
// It guarantees:
//
//  1. A person is a user by issuer and subject alone. A name or an e-mail address never leads to
//     an existing user, present or removed.
//  2. Someone who has been removed stays so, until an admin adds and links a new user.
//  3. Someone who is not in the required group gets no user, and loses what signing in has given.
//  4. A refusal writes nothing else, but for an entry in the audit stream.
package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/oidc"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/identity/users"
)

// Action is that of a sign-in's entry in the audit stream.
const Action = "signin.oidc"

const maxNameBytes = 64

var labels = map[users.Kind]string{users.Browser: "console", users.Terminal: "troupe login"}

// Service signs people in through one issuer. It is safe for concurrent use.
type Service struct {
	Issuer   *oidc.Client
	Settings config.OIDC

	users *users.Registry
	audit *audit.Log
}

// New returns a service, or nil if settings is. It contacts nobody.
func New(settings *config.OIDC, registry *users.Registry, log *audit.Log) *Service {
	if settings == nil {
		return nil
	}
	return &Service{Issuer: oidc.New(*settings), Settings: *settings, users: registry, audit: log}
}

// Grant is what a sign-in ends in.
type Grant struct {
	User   users.User
	Token  users.Token
	Secret string
}

// Admit gives a person a token of a kind, and a user if this is their first time. A refusal
// wraps [session.ErrForbidden], and tells the person what to do.
func (s *Service) Admit(ctx context.Context, p oidc.Person, kind users.Kind) (g Grant, err error) {
	g.User, err = s.userOf(ctx, p)
	if err == nil {
		n := users.NewToken{Label: labels[kind], Kind: kind, Expires: time.Now().Add(s.Settings.Lifetime)}
		g.Token, g.Secret, err = s.users.Issue(ctx, g.User.ID, n)
	}
	if err != nil {
		s.audit.Refuse(ctx, audit.Entry{Action: Action, Subject: g.User.ID, Target: p.Subject, Detail: err.Error()})
		return Grant{}, err
	}
	s.record(ctx, g.User, audit.Entry{Action: Action, Target: g.Token.ID, Detail: g.Token.Label})
	return g, nil
}

func (s *Service) record(ctx context.Context, u users.User, e audit.Entry) {
	e.Subject = u.ID
	s.audit.Record(identity.With(ctx, identity.Caller{Kind: identity.Client, User: u.ID, Admin: u.Role == users.Admin}), e)
}

// userOf returns the user with a refusal too, if the person has one.
func (s *Service) userOf(ctx context.Context, p oidc.Person) (users.User, error) {
	all, err := s.users.List(ctx)
	if err != nil {
		return users.User{}, err
	}
	isTheirs := func(u users.User) bool { return u.Issuer == p.Issuer && u.Subject == p.Subject }
	present := slices.IndexFunc(all, func(u users.User) bool { return isTheirs(u) && u.Removed == nil })
	inGroup := s.Settings.Group == "" || slices.Contains(p.Groups, s.Settings.Group)
	name := nameOf(p)
	switch {
	case present >= 0 && inGroup:
		return s.follow(ctx, all[present], p)
	case present >= 0:
		return all[present], s.withdraw(ctx, all[present], p)
	case !inGroup:
		return users.User{}, s.notInGroup(p)
	case slices.ContainsFunc(all, isTheirs):
		return users.User{}, fmt.Errorf("%w: your user has been removed from this host; an admin can add a new one and link it to the subject %q",
			session.ErrForbidden, p.Subject)
	case slices.ContainsFunc(all, func(u users.User) bool { return strings.EqualFold(u.Name, name) }):
		// A removed user's name counts too, since it may be this person's from before there was an issuer.
		return users.User{}, nameTaken(name, p)
	}
	return s.add(ctx, name, p)
}

func (s *Service) add(ctx context.Context, name string, p oidc.Person) (users.User, error) {
	u := users.User{Name: name, Issuer: p.Issuer, Subject: p.Subject, Role: users.Member, Unvetted: true}
	s.applyGroups(&u, p)
	u, err := s.users.Add(ctx, u)
	if errors.Is(err, session.ErrConflict) {
		// The same person may have been faster in another window.
		u, err = s.users.BoundTo(ctx, p.Issuer, p.Subject)
		if errors.Is(err, users.ErrNoUser) {
			err = nameTaken(name, p)
		}
		return u, err
	}
	if err != nil {
		return users.User{}, err
	}
	s.record(ctx, u, audit.Entry{Action: "user.add", Target: p.Subject, Detail: "by signing in, as " + string(u.Role)})
	return u, nil
}

// applyGroups sets what follows from the groups of a person who is let in.
func (s *Service) applyGroups(u *users.User, p oidc.Person) {
	if s.Settings.Group != "" {
		u.Unvetted = false
	}
	switch {
	case s.Settings.AdminGroup == "": // Roles are left to the host's admins.
	case slices.Contains(p.Groups, s.Settings.AdminGroup):
		u.Role = users.Admin
	default:
		u.Role = users.Member
	}
}

// follow brings a user up to date with the person's groups.
func (s *Service) follow(ctx context.Context, u users.User, p oidc.Person) (users.User, error) {
	now := u
	s.applyGroups(&now, p)
	if now.Role == u.Role && now.Unvetted == u.Unvetted {
		return u, nil
	}
	u, err := s.users.Update(ctx, u.ID, func(u *users.User) error {
		s.applyGroups(u, p)
		return nil
	})
	if err == nil {
		s.record(ctx, u, audit.Entry{Action: "user.change", Detail: "the issuer's groups let them in as " + string(u.Role)})
	}
	return u, err
}

// withdraw always returns an error.
func (s *Service) withdraw(ctx context.Context, u users.User, p oidc.Person) error {
	// The person must not be able to keep their tokens by hanging up.
	changed, err := s.users.Withdraw(context.WithoutCancel(ctx), u.ID, s.Settings.AdminGroup != "")
	if err != nil {
		return err
	}
	if changed {
		s.record(ctx, u, audit.Entry{Action: "user.change", Detail: "has left the required group, and loses all sign-ins"})
	}
	return s.notInGroup(p)
}

func (s *Service) notInGroup(p oidc.Person) error {
	err := fmt.Errorf("%w: this host is for the group %q, and you are not in it", session.ErrForbidden, s.Settings.Group)
	if len(p.Groups) == 0 {
		return fmt.Errorf("%w. The issuer names no group at all in the claim %q; if it should, an admin can check oidc.scopes and oidc.groups_claim",
			err, s.Settings.GroupsClaim)
	}
	return err
}

func nameTaken(name string, p oidc.Person) error {
	return fmt.Errorf("%w: the name %q is or was another user's. An admin can link you to that user, or to a new one, "+
		"with `troupe user link NAME SUBJECT`; your subject is %q", session.ErrForbidden, name, p.Subject)
}

var notInNames = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^A-Za-z0-9._@-]+`) })

// nameOf returns a valid name for a person's new user.
func nameOf(p oidc.Person) string {
	name := strings.Trim(notInNames().ReplaceAllString(p.Name, "-"), "._@-")
	return cmp.Or(name[:min(len(name), maxNameBytes)], "user-"+token.Hash(p.Subject)[:8])
}
