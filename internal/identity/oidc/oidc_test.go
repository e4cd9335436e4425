package oidc

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity/oidc/oidctest"
)

const callback = "http://127.0.0.1:1" + config.CallbackPath

func settingsFor(p *oidctest.Provider) config.OIDC {
	return config.OIDC{Issuer: p.URL, ClientID: oidctest.ClientID, ClientSecret: oidctest.ClientSecret, GroupsClaim: "groups", Group: "dev"}
}

// browse goes through the issuer's pages, and returns the query that it would bring to the host.
func browse(t *testing.T, address string) url.Values {
	t.Helper()
	browser := http.Client{CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path == config.CallbackPath {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	reply, err := browser.Get(address)
	must(t, err)
	defer reply.Body.Close()
	back, err := reply.Location()
	must(t, err)
	return back.Query()
}

func begin(t *testing.T, c *Client) (Attempt, string) {
	t.Helper()
	a := NewAttempt(callback)
	address, err := c.Begin(t.Context(), a)
	must(t, err)
	return a, address
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error, words string) {
	t.Helper()
	if !errors.Is(got, want) || !strings.Contains(got.Error(), words) {
		t.Errorf("got %v, want %q with %q", got, want, words)
	}
}

func TestBothFlowsNameThePerson(t *testing.T) {
	p := oidctest.Start(t)
	for name, test := range map[string]struct {
		edit    func(*config.OIDC)
		account *oidctest.Account
	}{
		"user info":     {func(*config.OIDC) {}, oidctest.Member("ada", "dev")},
		"public client": {func(s *config.OIDC) { s.ClientID, s.ClientSecret = oidctest.PublicClientID, "" }, oidctest.Member("ada", "dev")},
		"ID token, one group": {
			func(*config.OIDC) {},
			&oidctest.Account{Subject: "sub-ada", InIDToken: true, Claims: map[string]any{"email": "ada", "groups": "dev"}},
		},
		"other claims": {
			func(s *config.OIDC) { s.NameClaim, s.GroupsClaim = "https://example.com/login", "realm.roles" },
			&oidctest.Account{Subject: "sub-ada", Claims: map[string]any{
				"preferred_username": "other", "https://example.com/login": "ada", "realm": map[string]any{"roles": map[string]any{"dev": 1}},
			}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			settings := settingsFor(p)
			test.edit(&settings)
			p.SignInAs(test.account)
			// Each step has a client of its own, as on another node or after a restart.
			a, address := begin(t, New(settings))
			inBrowser, err := New(settings).Finish(t.Context(), a, browse(t, address))
			must(t, err)
			code, err := New(settings).BeginDevice(t.Context())
			must(t, err)
			p.Approve(code.UserCode, test.account)
			onDevice, err := New(settings).PollDevice(t.Context(), code.DeviceCode)
			must(t, err)
			for _, got := range []Person{inBrowser, onDevice} {
				if got.Issuer != p.URL || got.Subject != "sub-ada" || got.Name != "ada" || !slices.Equal(got.Groups, []string{"dev"}) {
					t.Errorf("got %+v", got)
				}
			}
		})
	}
}

func TestAnAnswerServesOnlyItsOwnAttemptOnce(t *testing.T) {
	p := oidctest.Start(t)
	p.SignInAs(oidctest.Member("ada"))
	c := New(settingsFor(p))
	finish := func(a Attempt, answer url.Values, key, value string) error {
		answer.Set(key, value)
		_, err := c.Finish(t.Context(), a, answer)
		return err
	}
	a, address := begin(t, c)
	other := NewAttempt(callback)
	wantError(t, finish(a, browse(t, address), "state", other.State()), ErrExpired, "")
	wantError(t, finish(other, browse(t, address), "state", other.State()), ErrExpired, "") // PKCE refuses it.
	wantError(t, finish(a, browse(t, address), "iss", "https://elsewhere.example"), ErrIssuer, "another issuer")
	wantError(t, finish(a, browse(t, strings.Replace(address, a.nonce(), other.nonce(), 1)), "iss", p.URL), ErrIssuer, "another sign-in")

	answer := browse(t, address)
	must(t, finish(a, answer, "iss", p.URL))
	wantError(t, finish(a, answer, "iss", p.URL), ErrExpired, "")

	p.Forging.Store(true)
	wantError(t, finish(a, browse(t, address), "iss", p.URL), ErrIssuer, "signature")

	p.SignInAs(nil)
	wantError(t, finish(a, browse(t, address), "iss", p.URL), ErrDenied, "")
}

func TestADeviceLearnsWhyItIsNotSignedIn(t *testing.T) {
	p := oidctest.Start(t)
	c := New(settingsFor(p))
	for want, act := range map[error]func(userCode string){
		ErrPending: func(string) {},
		ErrDenied:  func(userCode string) { p.Approve(userCode, nil) },
		ErrExpired: p.Expire,
	} {
		code, err := c.BeginDevice(t.Context())
		must(t, err)
		act(code.UserCode)
		before := p.Requests.Load()
		_, err = c.PollDevice(t.Context(), code.DeviceCode)
		wantError(t, err, want, "")
		if asked := p.Requests.Load() - before; asked != 1 {
			t.Errorf("one poll made %d requests", asked)
		}
	}
}

func TestTroubleWithTheIssuerIsNamedAndNotKept(t *testing.T) {
	p := oidctest.Start(t)
	p.Down.Store(true)
	c := New(settingsFor(p))
	if p.Requests.Load() != 0 {
		t.Error("New has contacted the issuer")
	}
	_, err := c.BeginDevice(t.Context())
	wantError(t, err, ErrIssuer, "502")
	p.Down.Store(false)
	_, err = c.BeginDevice(t.Context())
	must(t, err)

	settings := settingsFor(p)
	settings.Issuer += "/"
	_, err = New(settings).BeginDevice(t.Context())
	wantError(t, err, ErrIssuer, "calls itself")

	settings = settingsFor(p)
	settings.ClientSecret = "not the secret"
	_, err = New(settings).BeginDevice(t.Context())
	wantError(t, err, ErrIssuer, "id and secret")
}
