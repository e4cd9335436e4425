// Package oidctest runs a real OpenID Connect provider on loopback, for tests. The protocol
// is that of zitadel/oidc; only the storage and the person at the keyboard are ours.
package oidctest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/zitadel/oidc/v3/pkg/op"
)

// The clients that a provider knows. The secret needs escaping in a header.
const (
	ClientID     = "troupe"
	ClientSecret = "the client's secret: 100% +safe"
	// PublicClientID has no secret.
	PublicClientID = "troupe-public"
)

const loginPath = "/login"

// Account is a person whom the provider knows.
type Account struct {
	Subject string
	// Claims are given out as user info, and in the ID token if InIDToken is set.
	Claims    map[string]any
	InIDToken bool
}

// Member returns an account with a user name and groups.
func Member(name string, groups ...string) *Account {
	return &Account{Subject: "sub-" + name, Claims: map[string]any{"preferred_username": name, "groups": groups}}
}

// Provider is a running issuer.
type Provider struct {
	// URL is the issuer's name.
	URL string
	// Down makes every request fail, and Requests counts them.
	Down     atomic.Bool
	Requests atomic.Int64
	// Forging has tokens signed with a key that the provider does not publish.
	Forging atomic.Bool

	key *ecdsa.PrivateKey

	mu        sync.Mutex
	atBrowser *Account
	accounts  map[string]*Account
	requests  map[string]*authRequest                 // by id, and by code
	devices   map[string]*op.DeviceAuthorizationState // by device code, and by user code
}

// Start runs a provider until the test ends.
func Start(t testing.TB) *Provider {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(nil)
	p := &Provider{
		URL:      "http://" + server.Listener.Addr().String(),
		key:      key,
		accounts: map[string]*Account{},
		requests: map[string]*authRequest{},
		devices:  map[string]*op.DeviceAuthorizationState{},
	}
	settings := &op.Config{
		CodeMethodS256: true,
		DeviceAuthorization: op.DeviceAuthorizationConfig{
			Lifetime: 5 * time.Minute, PollInterval: time.Second, UserFormPath: "/device", UserCode: op.UserCodeBase20,
		},
	}
	protocol, err := op.NewProvider(settings, storage{Provider: p}, op.StaticIssuer(p.URL), op.WithAllowInsecure())
	if err != nil {
		t.Fatal(err)
	}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.Requests.Add(1)
		switch {
		case p.Down.Load():
			http.Error(w, "down for repairs", http.StatusBadGateway)
		case r.URL.Path == loginPath:
			http.Redirect(w, r, p.login(r.FormValue("id")), http.StatusFound)
		default:
			protocol.ServeHTTP(w, r)
		}
	})
	server.Start()
	t.Cleanup(server.Close)
	return p
}

// SignInAs says who signs in when a browser next comes. With nil, the person declines.
func (p *Provider) SignInAs(a *Account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.atBrowser = a
}

// login stands for the provider's form, and returns where the browser goes next.
func (p *Provider) login(id string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	request := p.requests[id]
	if p.atBrowser == nil {
		return request.RedirectURI + "?error=access_denied&state=" + request.State
	}
	p.accounts[p.atBrowser.Subject] = p.atBrowser
	request.subject = p.atBrowser.Subject
	return "/authorize/callback?id=" + id
}

// Approve enters a device's user code as a. With nil, the person declines.
func (p *Provider) Approve(userCode string, a *Account) {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.devices[userCode]
	if a == nil {
		state.Denied = true
		return
	}
	p.accounts[a.Subject] = a
	state.Subject = a.Subject
	state.Done = true
}

// Expire lets the time for a device's user code run out.
func (p *Provider) Expire(userCode string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.devices[userCode].Expires = time.Time{}
}

// Config returns a host's settings for this provider. They require the group "dev", and make admins of "ops".
func (p *Provider) Config() map[string]any {
	return map[string]any{"issuer": p.URL, "client_id": ClientID, "client_secret": ClientSecret, "group": "dev", "admin_group": "ops"}
}
