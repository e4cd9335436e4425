package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/oidc"
	"github.com/troupe/troupe/internal/identity/signin"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/identity/users"
)

const (
	loginPath = "/auth/login"
	// These stand in for what an issuer leaves out of a device code. The interval is RFC 8628's.
	deviceInterval = 5
	deviceLifetime = 10 * time.Minute
)

var (
	errNoIssuer       = refusal(http.StatusNotFound, protocol.TagNoIssuer, "This host has no issuer: the key oidc is not in its config")
	errTooManySignIns = refusal(http.StatusTooManyRequests, protocol.TagTooManyRequests, "Too many sign-ins have come from this address")
)

func signInRoutes() []route {
	return []route{
		pageRoute("GET "+loginPath, "troupe.login", "Send a browser to the issuer", (*Server).beginSignIn),
		pageRoute("GET "+config.CallbackPath, "troupe.login.callback", "Take a browser back from the issuer", (*Server).finishSignIn),
		withIssuer(jsonRoute(anyone, "POST /auth/device", "troupe.login.device", "Begin a sign-in from a terminal", (*Server).beginDevice)),
		withIssuer(jsonRoute(anyone, "POST /auth/device/token", "troupe.login.device.token",
			"Get a terminal's token, once its sign-in is approved", (*Server).pollDevice)),
		jsonRoute(admins, "PUT "+userPath+"/account", "troupe.user.link", "Have an issuer's account sign in as a user", (*Server).linkUser),
		jsonRoute(admins, "DELETE "+userPath+"/account", "troupe.user.unlink", "Have no account sign in as a user", (*Server).unlinkUser),
	}
}

// withIssuer marks a route with which a stranger can make the host call its issuer.
func withIssuer(rt route) route {
	serve := rt.serve
	rt.serve = func(s *Server, w http.ResponseWriter, r *http.Request) error {
		keepPrivate(w)
		if err := s.awaitIssuerTurn(r); err != nil {
			return err
		}
		return serve(s, w, r)
	}
	return rt
}

func (s *Server) awaitIssuerTurn(r *http.Request) error {
	if s.signIn == nil {
		return errNoIssuer
	}
	err := s.signIns.Wait(r.Context(), r.RemoteAddr, false)
	if errors.Is(err, token.ErrTooManyGuesses) {
		return errTooManySignIns
	}
	return err
}

// publicOrigin returns the address of oidc.redirect_url, or "" if that is not set.
func (s *Server) publicOrigin() string {
	if s.signIn == nil {
		return ""
	}
	return strings.TrimSuffix(s.signIn.Settings.RedirectURL, config.CallbackPath)
}

// addresses returns where clients reach the host. OpenCode makes its pairing links of them.
func (s *Server) addresses() []string {
	if public := s.publicOrigin(); public != "" {
		return append([]string{public}, s.options.URLs...)
	}
	return orEmpty(s.options.URLs)
}

type signInStart struct {
	Moved bool `query:"moved" doc:"Says that the browser has been sent to the address of oidc.redirect_url."`
}

func (s *Server) beginSignIn(w http.ResponseWriter, r *http.Request, in signInStart) error {
	if err := s.awaitIssuerTurn(r); err != nil {
		return err
	}
	origin := cmp.Or(s.publicOrigin(), originOf(r))
	if !strings.HasSuffix(origin, "://"+r.Host) && !in.Moved {
		// The attempt's cookie must be set at the address that the browser will come back to.
		http.Redirect(w, r, origin+loginPath+"?moved=true", http.StatusFound)
		return nil
	}
	attempt := oidc.NewAttempt(origin + config.CallbackPath)
	address, err := s.signIn.Issuer.Begin(r.Context(), attempt)
	if err != nil {
		return s.refuseSignIn(r.Context(), err)
	}
	keepAttempt(w, r, attempt)
	http.Redirect(w, r, address, http.StatusFound)
	return nil
}

// finishSignIn always ends at the console, so that no link can send a person anywhere else.
func (s *Server) finishSignIn(w http.ResponseWriter, r *http.Request, _ none) error {
	if err := s.awaitIssuerTurn(r); err != nil {
		return err
	}
	answer := r.URL.Query()
	attempt := takeAttempt(w, r, answer.Get("state"))
	person, err := s.signIn.Issuer.Finish(r.Context(), attempt, answer)
	if err != nil {
		return s.refuseSignIn(r.Context(), err)
	}
	grant, err := s.signIn.Admit(r.Context(), person, users.Browser)
	if err != nil {
		return err
	}
	enterConsole(w, r, grant.Secret, grant.Token.Expires, strings.HasPrefix(attempt.RedirectURL, "https:"))
	return nil
}

func (s *Server) beginDevice(ctx context.Context, _ none) (protocol.Data[protocol.DeviceCode], error) {
	code, err := s.signIn.Issuer.BeginDevice(ctx)
	if err != nil {
		return protocol.Data[protocol.DeviceCode]{}, s.refuseSignIn(ctx, err)
	}
	left := deviceLifetime
	if !code.Expiry.IsZero() {
		left = time.Until(code.Expiry)
	}
	return data(protocol.DeviceCode{
		DeviceCode:  code.DeviceCode,
		UserCode:    code.UserCode,
		URL:         code.VerificationURI,
		CompleteURL: code.VerificationURIComplete,
		ExpiresIn:   int(left.Round(time.Second).Seconds()),
		Interval:    cmp.Or(int(code.Interval), deviceInterval),
	}), nil
}

func (s *Server) pollDevice(ctx context.Context, in struct{ Body protocol.DeviceRequest }) (answer protocol.Data[protocol.DeviceAnswer], err error) {
	person, err := s.signIn.Issuer.PollDevice(ctx, in.Body.DeviceCode)
	if errors.Is(err, oidc.ErrPending) || errors.Is(err, oidc.ErrSlowDown) {
		answer.Data.SlowDown = errors.Is(err, oidc.ErrSlowDown)
		return answer, nil
	}
	if err != nil {
		return answer, s.refuseSignIn(ctx, err)
	}
	grant, err := s.signIn.Admit(ctx, person, users.Terminal)
	if err != nil {
		return answer, err
	}
	answer.Data.Token = new(tokenOf(grant.Token))
	answer.Data.Token.Token = grant.Secret
	return answer, nil
}

// refuseSignIn records an error of package oidc, and returns its response.
func (s *Server) refuseSignIn(ctx context.Context, err error) error {
	s.host.Audit.Refuse(ctx, audit.Entry{Action: signin.Action, Detail: err.Error()})
	switch {
	case errors.Is(err, oidc.ErrDenied):
		return refusal(http.StatusForbidden, protocol.TagForbidden, err.Error())
	case errors.Is(err, oidc.ErrIssuer):
		return refusal(http.StatusBadGateway, protocol.TagUnavailable, err.Error())
	}
	return refusal(http.StatusBadRequest, protocol.TagInvalidRequest, err.Error())
}

type userLink struct {
	inUser
	Body protocol.Account
}

func (s *Server) linkUser(ctx context.Context, in userLink) (oneUser, error) {
	subject := in.Body.Subject
	switch {
	case s.signIn == nil:
		return oneUser{}, refusal(http.StatusConflict, protocol.TagConflict, errNoIssuer.Message)
	case subject == "" || len(subject) > oidc.MaxSubjectBytes:
		return oneUser{}, invalidAt(protocol.KindPayload, fmt.Sprintf("Expected 1 to %d bytes", oidc.MaxSubjectBytes), `["subject"]`)
	}
	return s.link(ctx, "user.link", in.Name, s.signIn.Settings.Issuer, subject)
}

func (s *Server) unlinkUser(ctx context.Context, in inUser) (oneUser, error) {
	return s.link(ctx, "user.unlink", in.Name, "", "")
}

func (s *Server) link(ctx context.Context, action, name, issuer, subject string) (oneUser, error) {
	u, err := s.userNamed(ctx, name)
	if err != nil {
		return oneUser{}, err
	}
	u, err = s.host.Users.Link(ctx, u.ID, issuer, subject)
	if err != nil {
		return oneUser{}, err
	}
	s.host.Audit.Record(ctx, audit.Entry{Action: action, Subject: u.ID, Target: subject})
	return data(s.userOf(u)), nil
}
