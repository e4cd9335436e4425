package oidc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	gooidc "github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"

var (
	// ErrPending means that the person has not answered yet.
	ErrPending = errors.New("the sign-in is not approved yet")
	// ErrSlowDown is [ErrPending] from an issuer that wants to be asked less often.
	ErrSlowDown = errors.New("the issuer is being asked too often")
)

// BeginDevice asks the issuer for a code that the person enters in a browser. The host does this
// for a terminal, so that the client's secret stays on the host.
func (c *Client) BeginDevice(ctx context.Context) (code *oauth2.DeviceAuthResponse, err error) {
	err = c.call(ctx, func(ctx context.Context, is *issuer) error {
		if is.oauth.Endpoint.DeviceAuthURL == "" {
			return fmt.Errorf("%w, %s: it has no device flow; use the console, or a token from an admin", ErrIssuer, c.settings.Issuer)
		}
		// DeviceAuth sends no secret, and most issuers want one from a client that has one.
		var options []oauth2.AuthCodeOption
		if is.oauth.Endpoint.AuthStyle == oauth2.AuthStyleInHeader {
			ctx = gooidc.ClientContext(ctx, &http.Client{Transport: basicTransport{&is.oauth}, CheckRedirect: noRedirect})
		} else if is.oauth.ClientSecret != "" {
			options = append(options, oauth2.SetAuthURLParam("client_secret", is.oauth.ClientSecret))
		}
		code, err = is.oauth.DeviceAuth(ctx, options...)
		if err != nil {
			return c.failure("it gave no device code; check the client's id and secret, and that it may use the device flow", err)
		}
		return nil
	})
	return code, err
}

// PollDevice asks the issuer once whether the person has approved a device code.
func (c *Client) PollDevice(ctx context.Context, deviceCode string) (p Person, err error) {
	err = c.call(ctx, func(ctx context.Context, is *issuer) error {
		// This is the one way in which package oauth2 makes a single request with a grant of our choice.
		request := clientcredentials.Config{
			ClientID:       is.oauth.ClientID,
			ClientSecret:   is.oauth.ClientSecret,
			TokenURL:       is.oauth.Endpoint.TokenURL,
			AuthStyle:      is.oauth.Endpoint.AuthStyle,
			EndpointParams: url.Values{"grant_type": {deviceGrant}, "device_code": {deviceCode}},
		}
		tokens, err := request.Token(ctx)
		if err != nil {
			return c.tokenError(err)
		}
		p, err = c.person(ctx, is, tokens, "")
		return err
	})
	return p, err
}

// basicTransport adds a client's id and secret to each request, as RFC 6749 encodes them.
type basicTransport struct{ client *oauth2.Config }

func (t basicTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.SetBasicAuth(url.QueryEscape(t.client.ClientID), url.QueryEscape(t.client.ClientSecret))
	return cappedTransport{}.RoundTrip(r)
}

// noRedirect keeps the client's secret from following a redirect to another server.
func noRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
