package httpapi

import (
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/front/console"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/oidc"
	"github.com/troupe/troupe/internal/identity/users"
)

const (
	// tokenCookie holds a browser's token.
	tokenCookie = "troupe_token"
	// An attempt's cookie is named by the start of its state, so that two tabs can sign in at once.
	attemptCookie   = "troupe_signin_"
	attemptScope    = "/auth"
	attemptLifetime = 15 * time.Minute
	maxAttempts     = 8

	// basicQuery, on the console's address, asks for a password or a token in the place of the issuer.
	basicQuery = "password"
	// nobody is the Basic user name with which the console overwrites what a browser remembers.
	nobody = "signed-out"
)

func browserRoutes() []route {
	signOut := rawRoute(anyone, "POST /auth/logout", "troupe.logout", "Revoke the token in a browser's cookie", (*Server).signOut)
	signOut.out = reflect.TypeFor[protocol.Data[protocol.SignedOut]]()
	return []route{
		signOut,
		pageRoute("GET /auth/signed-out", "troupe.logout.page", "Show the ways to sign in again", (*Server).signedOut),
	}
}

// pageRoute makes a public route that a browser navigates to. A browser gets its error as a page.
func pageRoute[In any](pattern, id, summary string, f func(*Server, http.ResponseWriter, *http.Request, In) error) route {
	rt := rawRoute(anyone, pattern, id, summary, func(s *Server, w http.ResponseWriter, r *http.Request, in In) error {
		keepPrivate(w)
		if r.Method == http.MethodHead {
			return nil // Whatever checks a link must not use it up.
		}
		err := f(s, w, r, in)
		if err == nil || !wantsPage(r) {
			return err
		}
		refused := toAPIError(r, err)
		text := strings.ToUpper(refused.Message[:1]) + refused.Message[1:] + "."
		console.Notice{Title: "You are not signed in", Text: text, Links: s.waysIn()}.Write(w, refused.Status)
		return nil
	})
	rt.page = true
	return rt
}

func wantsPage(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// keepPrivate is for a request that has a secret in its address or its reply.
func keepPrivate(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
}

func (s *Server) waysIn() []console.Link {
	typed := console.Link{Text: "Use a token or the host's password", Path: "/?" + basicQuery}
	if s.signIn == nil {
		return []console.Link{typed}
	}
	return []console.Link{{Text: "Sign in", Path: loginPath}, typed}
}

// refuseCredentials answers a request that the guard has refused. It sends a person to the issuer,
// or has the browser ask for a password, but never in the middle of a page that is open.
func (s *Server) refuseCredentials(w http.ResponseWriter, r *http.Request, err error) {
	if toAPIError(r, err).Status != http.StatusUnauthorized {
		s.fail(w, r, err)
		return
	}
	// Credentials that a browser remembers come before any cookie, so the issuer could not help.
	_, remembered, _ := credentialsOf(r)
	opensConsole := r.URL.Path == "/" && wantsPage(r)
	if s.signIn != nil && opensConsole && remembered == "" && !r.URL.Query().Has(basicQuery) {
		http.Redirect(w, r, loginPath, http.StatusFound)
		return
	}
	inPage := r.Header.Get("X-Requested-With") != "" || cookieSecret(r) != "" && !wantsPage(r)
	if !inPage {
		challenge(w)
	}
	s.fail(w, r, err)
}

func challenge(w http.ResponseWriter) { w.Header().Set("WWW-Authenticate", `Basic realm="Troupe"`) }

func cookieSecret(r *http.Request) string {
	cookie, err := r.Cookie(tokenCookie)
	if err != nil {
		return ""
	}
	return cookie.Value
}

// isSecure reports whether the browser speaks TLS. One that lies about a proxy harms only itself.
func isSecure(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

func originOf(r *http.Request) string {
	if isSecure(r) {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

// newCookie returns a cookie that no script can read, and that another site sends only with a
// link. Strict would drop it on the way back from the issuer. With no lifetime, it removes one.
func newCookie(r *http.Request, name, value, path string, lifetime time.Duration) *http.Cookie {
	maxAge := int(lifetime.Round(time.Second).Seconds())
	if maxAge <= 0 {
		maxAge = -1
	}
	return &http.Cookie{Name: name, Value: value, Path: path, MaxAge: maxAge, HttpOnly: true, Secure: isSecure(r), SameSite: http.SameSiteLaxMode}
}

// enterConsole gives a browser its token. behindTLS says that it speaks TLS to a proxy.
func enterConsole(w http.ResponseWriter, r *http.Request, secret string, expires time.Time, behindTLS bool) {
	cookie := newCookie(r, tokenCookie, secret, "/", time.Until(expires))
	cookie.Secure = cookie.Secure || behindTLS
	http.SetCookie(w, cookie)
	http.Redirect(w, r, "/", http.StatusFound)
}

func attemptName(state string) string { return attemptCookie + state[:min(len(state), 8)] }

// keepAttempt also drops the browser's oldest attempts, which it lists first.
func keepAttempt(w http.ResponseWriter, r *http.Request, a oidc.Attempt) {
	var earlier []string
	for _, cookie := range r.Cookies() {
		if strings.HasPrefix(cookie.Name, attemptCookie) {
			earlier = append(earlier, cookie.Name)
		}
	}
	for _, name := range earlier[:max(0, len(earlier)-maxAttempts+1)] {
		http.SetCookie(w, newCookie(r, name, "", attemptScope, 0))
	}
	value := url.Values{"secret": {a.Secret}, "back": {a.RedirectURL}}.Encode()
	http.SetCookie(w, newCookie(r, attemptName(a.State()), value, attemptScope, attemptLifetime))
}

// takeAttempt returns the zero attempt if this browser has begun none with that state.
func takeAttempt(w http.ResponseWriter, r *http.Request, state string) oidc.Attempt {
	cookie, err := r.Cookie(attemptName(state))
	if err != nil {
		return oidc.Attempt{}
	}
	http.SetCookie(w, newCookie(r, cookie.Name, "", attemptScope, 0))
	value, _ := url.ParseQuery(cookie.Value) // What does not parse matches no state.
	return oidc.Attempt{Secret: value.Get("secret"), RedirectURL: value.Get("back")}
}

// signOut is public, so that a cookie whose token has ended can be removed too. It leaves alone
// a token that was typed in, which its owner may use elsewhere.
func (s *Server) signOut(w http.ResponseWriter, r *http.Request, _ none) error {
	if err := s.guard.origins.Check(r); err != nil {
		return errOtherOrigin
	}
	if secret := cookieSecret(r); secret != "" {
		err := s.revokeCookie(r, secret)
		if err != nil && toAPIError(r, err).Status != http.StatusUnauthorized && !errors.Is(err, users.ErrNoToken) {
			return err
		}
	}
	http.SetCookie(w, newCookie(r, tokenCookie, "", "/", 0))
	_, remembered, _ := credentialsOf(r)
	return s.reply(w, http.StatusOK, data(protocol.SignedOut{Basic: remembered != ""}))
}

func (s *Server) revokeCookie(r *http.Request, secret string) error {
	access, err := s.guard.checkToken(r, secret)
	if err != nil {
		return err
	}
	ctx := identity.With(r.Context(), identity.Caller{Kind: identity.Client, User: access.User, Admin: access.Admin})
	if _, err := s.host.Users.Revoke(ctx, access.User, access.Token.ID); err != nil {
		return err
	}
	s.host.Audit.Record(ctx, audit.Entry{Action: "token.revoke", Subject: access.User, Target: access.Token.ID, Detail: "signed out"})
	return nil
}

type signedOutQuery struct {
	Forget bool `query:"forget" doc:"Asks for Basic credentials until the user name is signed-out."`
}

// signedOut can also make a browser forget a password, for which the only way is to have it
// remember another.
func (s *Server) signedOut(w http.ResponseWriter, r *http.Request, in signedOutQuery) error {
	if user, _, _ := r.BasicAuth(); in.Forget && user != nobody {
		challenge(w)
		return errNoCredentials
	}
	console.Notice{Title: "Signed out", Text: "You have signed out of this host.", Links: s.waysIn()}.Write(w, http.StatusOK)
	return nil
}
