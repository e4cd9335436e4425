// Package oidc asks an OpenID Connect issuer who a person is, by the code flow for a
// browser and the device flow for a terminal.
//
// It guarantees:
//
//  1. A [Person] comes only from an ID token that the issuer has signed for this client.
//  2. The issuer is not contacted before somebody signs in, and a failure is not kept.
//  3. The host keeps nothing of a sign-in that is under way, so any node can finish it.
//  4. Calls to the issuer are bounded in number, time and size.
//  5. No error holds the client's secret or one of the issuer's tokens.
//
// Callers decide what a person may do, and must limit how often strangers reach this package.
package oidc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/troupe/troupe/internal/config"
)

const (
	// callTimeout bounds one step of a flow, with its wait for a turn.
	callTimeout = 15 * time.Second
	// maxCalls is how many steps may be talking to the issuer at once.
	maxCalls      = 16
	maxReplyBytes = 1 << 20
	// maxQuoted bounds, in characters, what an error repeats of the issuer's words.
	maxQuoted = 300
)

var (
	// ErrDenied means that the person, or the issuer, has said no.
	ErrDenied = errors.New("the sign-in was denied at the issuer")
	// ErrExpired means that the sign-in must be started again.
	ErrExpired = errors.New("the sign-in has expired or was already used; start it again")
	// ErrIssuer means that the issuer is down, or that it and the host's config disagree.
	ErrIssuer = errors.New("the host cannot sign you in through its issuer")
)

// Client is the host as a client of one issuer. It is safe for concurrent use.
type Client struct {
	settings config.OIDC
	http     *http.Client
	calls    chan struct{}
	issuer   atomic.Pointer[issuer]
}

// issuer is what discovery has found.
type issuer struct {
	provider *gooidc.Provider
	verifier *gooidc.IDTokenVerifier
	oauth    oauth2.Config
}

// New returns a client. It contacts nobody.
func New(settings config.OIDC) *Client {
	return &Client{
		settings: settings,
		http:     &http.Client{Transport: cappedTransport{}, Timeout: callTimeout},
		calls:    make(chan struct{}, maxCalls),
	}
}

// call runs one step of a flow, in its turn and within its time.
func (c *Client) call(ctx context.Context, step func(context.Context, *issuer) error) error {
	ctx, cancel := context.WithTimeout(gooidc.ClientContext(ctx, c.http), callTimeout)
	defer cancel()
	select {
	case c.calls <- struct{}{}:
		defer func() { <-c.calls }()
	case <-ctx.Done():
		return c.failure("too many sign-ins are waiting for it", ctx.Err())
	}
	found, err := c.discover(ctx)
	if err != nil {
		return err
	}
	return step(ctx, found)
}

func (c *Client) discover(ctx context.Context) (*issuer, error) {
	if known := c.issuer.Load(); known != nil {
		return known, nil
	}
	provider, err := gooidc.NewProvider(ctx, c.settings.Issuer)
	if mismatch, ok := errors.AsType[*gooidc.IssuerMismatchError](err); ok {
		return nil, fmt.Errorf("%w: oidc.issuer is %q, but the issuer calls itself %.*q; the two must match to the last slash",
			ErrIssuer, mismatch.Provided, maxQuoted, mismatch.Discovered)
	}
	if err != nil {
		return nil, c.failure("discovery failed", err)
	}
	var supported struct {
		Scopes      []string `json:"scopes_supported"`
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	if err := provider.Claims(&supported); err != nil {
		return nil, c.failure("discovery failed", err)
	}
	endpoint := provider.Endpoint()
	endpoint.AuthStyle = c.authStyle(supported.AuthMethods)
	found := &issuer{
		provider: provider,
		verifier: provider.Verifier(&gooidc.Config{ClientID: c.settings.ClientID}),
		oauth: oauth2.Config{
			ClientID:     c.settings.ClientID,
			ClientSecret: c.settings.ClientSecret,
			Endpoint:     endpoint,
			Scopes:       c.scopes(supported.Scopes),
		},
	}
	c.issuer.Store(found)
	return found, nil
}

// authStyle says how the client's secret is sent. Left to guess, package oauth2 sends every
// refused request a second time, which an issuer takes for polling too fast.
func (c *Client) authStyle(methods []string) oauth2.AuthStyle {
	onlyInForm := slices.Contains(methods, "client_secret_post") && !slices.Contains(methods, "client_secret_basic")
	if c.settings.ClientSecret == "" || onlyInForm {
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleInHeader
}

// scopes returns those to ask for. Some issuers name groups only for the scope "groups", and
// others refuse that scope.
func (c *Client) scopes(supported []string) []string {
	scopes := slices.Clone(c.settings.Scopes)
	if scopes == nil {
		scopes = []string{"profile", "email"}
		if c.usesGroups() && slices.Contains(supported, "groups") {
			scopes = append(scopes, "groups")
		}
	}
	if !slices.Contains(scopes, gooidc.ScopeOpenID) {
		scopes = slices.Insert(scopes, 0, gooidc.ScopeOpenID)
	}
	return scopes
}

func (c *Client) usesGroups() bool { return c.settings.Group != "" || c.settings.AdminGroup != "" }

// failure returns an [ErrIssuer] that quotes the start of its cause.
func (c *Client) failure(what string, cause error) error {
	words := cause.Error()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](cause); ok {
		// Its own text may hold the whole reply.
		words = strings.TrimSpace(refusal.Response.Status + " " + refusal.ErrorCode + " " + refusal.ErrorDescription)
	}
	if c.settings.ClientSecret != "" {
		words = strings.ReplaceAll(words, c.settings.ClientSecret, "[redacted]")
	}
	return fmt.Errorf("%w, %s: %s: %.*s", ErrIssuer, c.settings.Issuer, what, maxQuoted, words)
}

// tokenError says what a failed request to the token endpoint means.
func (c *Client) tokenError(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		switch refusal.ErrorCode {
		case "authorization_pending":
			return ErrPending
		case "slow_down":
			return ErrSlowDown
		case "access_denied", "authorization_declined": // The second is Microsoft's.
			return ErrDenied
		case "expired_token", "invalid_grant":
			return ErrExpired
		case "invalid_client", "unauthorized_client":
			return c.failure("check oidc.client_id, oidc.client_secret and the flows that the client may use", err)
		}
	}
	return c.failure("the request failed", err)
}

// cappedTransport bounds replies, which package go-oidc reads whole.
type cappedTransport struct{}

func (cappedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxReplyBytes)
	}
	return reply, err
}
