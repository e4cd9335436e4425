package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"strings"
	"time"
)

// CallbackPath is where an issuer sends a browser back to.
const CallbackPath = "/auth/callback"

// OIDC says through which OpenID Connect issuer people sign in.
type OIDC struct {
	Issuer   string
	ClientID string
	// ClientSecret is "" for a public client.
	ClientSecret string
	// RedirectURL ends in [CallbackPath]. If it is "", it follows from each request's address.
	RedirectURL string
	// Scopes are nil if the choice is left to the host.
	Scopes []string
	// NameClaim is "" if the choice is left to the host.
	NameClaim   string
	GroupsClaim string
	// Group, if set, is required of everyone. AdminGroup, if set, decides who is an admin.
	Group, AdminGroup string
	// Lifetime is how long a sign-in lasts.
	Lifetime time.Duration
}

// oidc reads the key "oidc". It returns nil if that is not set.
func (r *reader) oidc(n *node) *OIDC {
	if n == nil {
		return nil
	}
	secret := n.get("client_secret")
	o := &OIDC{
		Issuer:       r.setting(n.get("issuer")),
		ClientID:     r.setting(n.get("client_id")),
		ClientSecret: r.setting(secret),
		RedirectURL:  r.setting(n.get("redirect_url")),
		NameClaim:    r.setting(n.get("name_claim")),
		GroupsClaim:  cmp.Or(r.setting(n.get("groups_claim")), "groups"),
		Group:        r.group(n.get("group")),
		AdminGroup:   r.group(n.get("admin_group")),
		Lifetime:     7 * day,
	}
	r.secrets.addVars(r.getenv, r.expand(secret).vars...)
	r.secrets.add(o.ClientSecret)
	for _, item := range r.list(n.get("scopes")) {
		o.Scopes = append(o.Scopes, strings.Fields(r.setting(item))...)
	}
	r.duration(n.get("lifetime"), &o.Lifetime, time.Second)

	if !isIssuer(o.Issuer) {
		r.fail(cmp.Or(n.get("issuer"), n), `needs an "issuer" that starts with https://, or with http:// on loopback, and has no query`)
	}
	if o.ClientID == "" {
		r.fail(n, `needs a "client_id"`)
	}
	if o.RedirectURL != "" && !isCallback(o.RedirectURL) {
		r.fail(n.get("redirect_url"), "must be the host's address followed by %s", CallbackPath)
	}
	return o
}

// group reads a group's name. An empty one, as from an empty variable, would let everyone in.
func (r *reader) group(n *node) string {
	name := r.setting(n)
	if n != nil && name == "" {
		r.fail(n, "must name a group")
	}
	return name
}

func isIssuer(address string) bool {
	u, ok := plainURL(address)
	return ok && (u.Scheme == "https" || isLoopback(address))
}

func isCallback(address string) bool {
	u, ok := plainURL(address)
	return ok && u.Path == CallbackPath
}

// plainURL parses an HTTP address that has no password, query or fragment.
func plainURL(address string) (u *url.URL, ok bool) {
	u, err := url.Parse(address)
	return u, err == nil && isHTTP(u) && u.Hostname() != "" && u.User == nil && !strings.ContainsAny(address, "?#")
}

// LoginFolder returns the folder in which troupe login keeps tokens, or "" if there is no home.
func LoginFolder(getenv func(string) string) string {
	home := configHome(getenv)
	if home == "" {
		return ""
	}
	return filepath.Join(home, "troupe", "logins")
}
