package httpapi

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/release"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/plugins"
)

var (
	errNoCredentials = refusal(http.StatusUnauthorized, protocol.TagUnauthorized, "Authentication required")
	// errWrongPassword has the same answer, but goes in the audit stream.
	errWrongPassword = fmt.Errorf("%w: the password is wrong", new(*errNoCredentials))
	errOtherOrigin   = refusal(http.StatusForbidden, protocol.TagForbidden, "A page of another origin may not change anything")
)

// Guard serves a handler that is not part of the API to admins, with the same checks as the API.
func (s *Server) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.admit(route{rule: admins}, w, r, next.ServeHTTP) })
}

// guarded serves a handler to all users.
func (s *Server) guarded(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.admit(route{rule: anyUser}, w, r, next.ServeHTTP) })
}

// admit calls next with a request whose context has its caller and ends with the caller's
// token, if the route's rule allows. Otherwise it writes the error.
func (s *Server) admit(rt route, w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
	ctx := r.Context()
	if address, _, err := net.SplitHostPort(r.RemoteAddr); err == nil {
		ctx = audit.WithAddress(ctx, address)
	}
	// Plugins and other nodes need no credentials. Only this process can put their marks in a context.
	switch {
	case plugins.FromPlugin(ctx):
		caller := identity.From(ctx)
		caller.Kind = identity.Plugin
		ctx = identity.With(withAccess(ctx, nil), caller) // The token of a request that the plugin serves is not the plugin's.
	case replyToPeer(ctx) != nil: // It keeps its caller, and the other node ends it with the token.
	case rt.rule == anyone:
		ctx = identity.With(ctx, identity.Caller{Kind: identity.Client})
	default:
		access, err := s.guard.check(w, r)
		if err != nil {
			s.auditRefusal(ctx, access, err)
			s.refuseCredentials(w, r, err)
			return
		}
		ctx = identity.With(withAccess(ctx, &access), identity.Caller{Kind: identity.Client, User: access.User, Admin: access.Admin})
		if access.Token.ID != "" {
			held, release := s.host.Users.Hold(ctx, access, rt.longLived)
			defer release()
			ctx = held
		}
	}
	r = r.WithContext(ctx)
	if err := s.enforce(rt.rule, r); err != nil {
		s.fail(w, r, err)
		return
	}
	next(w, r)
}

// auditRefusal records credentials that the guard has refused. access is set if their token is known.
func (s *Server) auditRefusal(ctx context.Context, access users.Access, err error) {
	undecided := errors.Is(err, session.ErrUnavailable)
	if !errors.Is(err, errNoCredentials) && !undecided {
		s.host.Audit.Refuse(ctx, audit.Entry{Action: "auth.check", Subject: access.User, Target: access.Token.ID, Detail: err.Error()})
	}
}

type accessKey struct{}

func withAccess(ctx context.Context, a *users.Access) context.Context {
	return context.WithValue(ctx, accessKey{}, a)
}

// accessOf returns what has let a request in. The password has a zero Token. It returns nil
// for a request of a plugin, from another node, or to a public route.
func accessOf(ctx context.Context) *users.Access {
	a, _ := ctx.Value(accessKey{}).(*users.Access)
	return a
}

// guard checks a request's credentials and origin. An empty password lets nobody in.
type guard struct {
	users       *users.Registry
	password    string
	credentials [sha256.Size]byte
	// guessable says that a person may have chosen the password.
	guessable bool
	origins   http.CrossOriginProtection
	// Tokens are throttled apart, so that a client with a revoked one does not hold the password up.
	wrongPasswords, wrongTokens token.Throttle
}

func newGuard(password string, registry *users.Registry) *guard {
	return &guard{
		users:       registry,
		password:    password,
		credentials: hashCredentials(protocol.User, password),
		guessable:   !token.IsRandom(password),
	}
}

// check returns whom r comes from, or why it is refused.
func (g *guard) check(w http.ResponseWriter, r *http.Request) (users.Access, error) {
	access, err := g.authenticate(r)
	if err != nil {
		return access, err
	}
	// A browser that remembers the credentials sends them with any site's form.
	if err := g.origins.Check(r); err != nil {
		return access, errOtherOrigin
	}
	w.Header().Set("Server", "troupe/"+release.Version)
	return access, nil
}

func (g *guard) authenticate(r *http.Request) (users.Access, error) {
	user, secret, basic := credentialsOf(r)
	if secret == "" {
		secret = cookieSecret(r)
		user, basic = "", false
	}
	if secret == "" {
		return users.Access{}, errNoCredentials
	}
	if !basic || token.Is(secret) {
		return g.checkToken(r, secret)
	}
	given := hashCredentials(user, secret)
	right := subtle.ConstantTimeCompare(given[:], g.credentials[:]) == 1
	if right && g.guessable || !right && g.hasUsers() {
		if err := g.wrongPasswords.Wait(r.Context(), r.RemoteAddr, right); err != nil {
			return users.Access{}, err
		}
	}
	if !right {
		return users.Access{}, errWrongPassword
	}
	return users.Access{User: identity.BuiltIn, Admin: true}, nil
}

// hasUsers reports whether a user has been added, or may have been. Until then wrong passwords are
// not slowed, since they would hold up the password's holder, who has no token to fall back on.
func (g *guard) hasUsers() bool {
	known, err := g.users.Known()
	return err != nil || len(known) > 1
}

func (g *guard) checkToken(r *http.Request, secret string) (access users.Access, err error) {
	err = token.ErrUnknown
	if token.Is(secret) {
		access, err = g.users.Authenticate(r.Context(), secret)
	}
	if err == nil && !access.Token.FitsPassword(secret, g.password) {
		access, err = users.Access{}, token.ErrUnknown
	}
	if errors.Is(err, token.ErrUnknown) {
		if err := g.wrongTokens.Wait(r.Context(), r.RemoteAddr, false); err != nil {
			return users.Access{}, err
		}
	}
	return access, err
}

// credentialsOf reads a request's Authorization header. The secret is a password, a token or "".
func credentialsOf(r *http.Request) (user, secret string, basic bool) {
	user, secret, basic = r.BasicAuth()
	if !basic {
		secret = token.Bearer(r)
	}
	return user, secret, basic
}

// hashCredentials gives all credentials one length, so that the time to compare them reveals nothing.
func hashCredentials(user, password string) [sha256.Size]byte {
	return sha256.Sum256([]byte(user + ":" + password))
}
