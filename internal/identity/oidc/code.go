package oidc

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/url"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// Attempt is a browser's sign-in that is under way. Only that browser keeps it. The state
// and the nonce are hashes of its secret, which is also the PKCE verifier, so an answer of
// the issuer's is of no use to any other browser.
type Attempt struct {
	Secret string
	// RedirectURL is where the issuer sends the browser back to.
	RedirectURL string
}

// NewAttempt returns an attempt with a fresh secret.
func NewAttempt(redirectURL string) Attempt {
	return Attempt{Secret: oauth2.GenerateVerifier(), RedirectURL: redirectURL}
}

// State returns the value that the issuer sends back with its answer.
func (a Attempt) State() string { return a.derive("state") }

func (a Attempt) nonce() string { return a.derive("nonce") }

func (a Attempt) derive(purpose string) string {
	sum := sha256.Sum256([]byte(purpose + " " + a.Secret))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// Begin returns the issuer's page at which the person signs in.
func (c *Client) Begin(ctx context.Context, a Attempt) (address string, err error) {
	err = c.call(ctx, func(_ context.Context, is *issuer) error {
		oauth := is.oauth
		oauth.RedirectURL = a.RedirectURL
		address = oauth.AuthCodeURL(a.State(), gooidc.Nonce(a.nonce()), oauth2.S256ChallengeOption(a.Secret))
		return nil
	})
	return address, err
}

// Finish returns who has signed in. answer is the query with which the browser has come back.
func (c *Client) Finish(ctx context.Context, a Attempt, answer url.Values) (p Person, err error) {
	switch {
	case a.Secret == "" || subtle.ConstantTimeCompare([]byte(answer.Get("state")), []byte(a.State())) != 1:
		return p, ErrExpired
	case answer.Has("iss") && answer.Get("iss") != c.settings.Issuer:
		return p, c.failure("the answer is from another issuer", errors.New(answer.Get("iss")))
	case answer.Get("error") == "access_denied":
		return p, ErrDenied
	case answer.Has("error"):
		return p, c.failure("it refused the request", errors.New(answer.Get("error")+" "+answer.Get("error_description")))
	}
	err = c.call(ctx, func(ctx context.Context, is *issuer) error {
		oauth := is.oauth
		oauth.RedirectURL = a.RedirectURL
		tokens, err := oauth.Exchange(ctx, answer.Get("code"), oauth2.VerifierOption(a.Secret))
		if err != nil {
			return c.tokenError(err)
		}
		p, err = c.person(ctx, is, tokens, a.nonce())
		return err
	})
	return p, err
}
