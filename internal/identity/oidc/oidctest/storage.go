package oidctest

import (
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"
)

var errUnknown = errors.New("not known to this provider")

// storage has the methods of [op.Storage] that the two flows use. Any other panics.
type storage struct {
	op.Storage
	*Provider
}

func (s storage) CreateAuthRequest(_ context.Context, r *oidc.AuthRequest, _ string) (op.AuthRequest, error) {
	if r.CodeChallengeMethod != oidc.CodeChallengeMethodS256 || r.Nonce == "" || r.State == "" {
		return nil, oidc.ErrInvalidRequest().WithDescription("PKCE, a nonce and a state are required")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	request := &authRequest{AuthRequest: r, id: rand.Text()}
	s.requests[request.id] = request
	return request, nil
}

func (s storage) AuthRequestByID(_ context.Context, id string) (op.AuthRequest, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if request := s.requests[id]; request != nil {
		return request, nil
	}
	return nil, errUnknown
}

func (s storage) AuthRequestByCode(ctx context.Context, code string) (op.AuthRequest, error) {
	return s.AuthRequestByID(ctx, code)
}

func (s storage) SaveAuthCode(_ context.Context, id, code string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[code] = s.requests[id]
	return nil
}

func (s storage) DeleteAuthRequest(_ context.Context, id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.requests, func(_ string, r *authRequest) bool { return r.id == id })
	return nil
}

func (s storage) StoreDeviceAuthorization(_ context.Context, client, deviceCode, userCode string, expires time.Time, scopes []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := &op.DeviceAuthorizationState{ClientID: client, Scopes: scopes, Expires: expires}
	s.devices[deviceCode] = state
	s.devices[userCode] = state
	return nil
}

func (s storage) GetDeviceAuthorizatonState(_ context.Context, _, deviceCode string) (*op.DeviceAuthorizationState, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state := s.devices[deviceCode]; state != nil {
		return new(*state), nil
	}
	return nil, errUnknown
}

func (storage) CreateAccessToken(context.Context, op.TokenRequest) (string, time.Time, error) {
	return rand.Text(), time.Now().Add(time.Hour), nil
}

// SetUserinfoFromScopes fills the ID token.
func (s storage) SetUserinfoFromScopes(_ context.Context, info *oidc.UserInfo, subject, _ string, _ []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	info.Subject = subject
	if account := s.accounts[subject]; account.InIDToken {
		info.Claims = maps.Clone(account.Claims)
	}
	return nil
}

func (s storage) SetUserinfoFromToken(_ context.Context, info *oidc.UserInfo, _, subject, _ string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	info.Subject = subject
	info.Claims = maps.Clone(s.accounts[subject].Claims)
	return nil
}

func (storage) GetClientByClientID(_ context.Context, id string) (op.Client, error) {
	if id != ClientID && id != PublicClientID {
		return nil, errUnknown
	}
	return client(id), nil
}

func (storage) AuthorizeClientIDSecret(_ context.Context, id, secret string) error {
	if id != ClientID || secret != ClientSecret {
		return errUnknown
	}
	return nil
}

func (s storage) SigningKey(context.Context) (op.SigningKey, error) {
	if s.Forging.Load() {
		other, err := ecdsa.GenerateKey(s.key.Curve, rand.Reader)
		return key{other}, err
	}
	return key{s.key}, nil
}

func (s storage) KeySet(context.Context) ([]op.Key, error) {
	return []op.Key{key{&s.key.PublicKey}}, nil
}

func (storage) SignatureAlgorithms(context.Context) ([]jose.SignatureAlgorithm, error) {
	return []jose.SignatureAlgorithm{jose.ES256}, nil
}

// key is the private or the public half of the provider's key.
type key struct{ half any }

func (key) ID() string                                  { return "only" }
func (key) Use() string                                 { return "sig" }
func (key) Algorithm() jose.SignatureAlgorithm          { return jose.ES256 }
func (key) SignatureAlgorithm() jose.SignatureAlgorithm { return jose.ES256 }
func (k key) Key() any                                  { return k.half }

// client may send a browser back to any port on loopback.
type client string

func (c client) GetID() string        { return string(c) }
func (client) RedirectURIs() []string { return nil }
func (client) RedirectURIGlobs() []string {
	return []string{"http*://{127.0.0.1,localhost}:*/auth/callback"}
}
func (client) PostLogoutRedirectURIs() []string     { return nil }
func (client) PostLogoutRedirectURIGlobs() []string { return nil }
func (client) ResponseTypes() []oidc.ResponseType   { return []oidc.ResponseType{oidc.ResponseTypeCode} }
func (client) GrantTypes() []oidc.GrantType {
	return []oidc.GrantType{oidc.GrantTypeCode, oidc.GrantTypeDeviceCode}
}
func (client) LoginURL(id string) string                                    { return loginPath + "?id=" + id }
func (client) AccessTokenType() op.AccessTokenType                          { return op.AccessTokenTypeBearer }
func (client) IDTokenLifetime() time.Duration                               { return time.Hour }
func (client) DevMode() bool                                                { return true }
func (client) IsScopeAllowed(string) bool                                   { return true }
func (client) IDTokenUserinfoClaimsAssertion() bool                         { return false }
func (client) ClockSkew() time.Duration                                     { return 0 }
func (client) RestrictAdditionalIdTokenScopes() func([]string) []string     { return slices.Clone }
func (client) RestrictAdditionalAccessTokenScopes() func([]string) []string { return slices.Clone }

func (c client) ApplicationType() op.ApplicationType {
	if c == PublicClientID {
		return op.ApplicationTypeUserAgent
	}
	return op.ApplicationTypeWeb
}

func (c client) AuthMethod() oidc.AuthMethod {
	if c == PublicClientID {
		return oidc.AuthMethodNone
	}
	return oidc.AuthMethodBasic
}

type authRequest struct {
	*oidc.AuthRequest
	id, subject string
}

func (r *authRequest) GetID() string         { return r.id }
func (*authRequest) GetACR() string          { return "" }
func (*authRequest) GetAMR() []string        { return nil }
func (*authRequest) GetAuthTime() time.Time  { return time.Now() }
func (r *authRequest) GetAudience() []string { return []string{r.ClientID} }
func (r *authRequest) GetClientID() string   { return r.ClientID }
func (r *authRequest) GetNonce() string      { return r.Nonce }
func (r *authRequest) GetScopes() []string   { return r.Scopes }
func (r *authRequest) GetSubject() string    { return r.subject }
func (r *authRequest) Done() bool            { return r.subject != "" }

func (r *authRequest) GetCodeChallenge() *oidc.CodeChallenge {
	return &oidc.CodeChallenge{Challenge: r.CodeChallenge, Method: r.CodeChallengeMethod}
}
