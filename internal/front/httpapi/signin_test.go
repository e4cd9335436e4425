package httpapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity/oidc"
	"github.com/troupe/troupe/internal/identity/oidc/oidctest"
	"github.com/troupe/troupe/internal/identity/signin"
	"github.com/troupe/troupe/internal/identity/users"
)

// newIssuerRig returns a rig whose host requires the group "dev", and has "ops" for its admins.
func newIssuerRig(t *testing.T, edit ...func(*config.OIDC)) (*rig, *oidctest.Provider) {
	issuer := oidctest.Start(t)
	settings := &config.OIDC{
		Issuer: issuer.URL, ClientID: oidctest.ClientID, ClientSecret: oidctest.ClientSecret,
		GroupsClaim: "groups", Group: "dev", AdminGroup: "ops", Lifetime: time.Hour,
	}
	for _, f := range edit {
		f(settings)
	}
	return newRig(t, "", func(s *Server) { s.signIn = signin.New(settings, s.host.Users, s.host.Audit) }), issuer
}

// browser keeps cookies, and follows redirects.
type browser struct {
	*rig
	client *http.Client
}

func (r *rig) newBrowser() browser {
	jar, err := cookiejar.New(nil)
	must(r.T, err)
	return browser{r, &http.Client{Jar: jar}}
}

// visited is the last request of a visit, and the header of its response.
type visited struct {
	Request *http.Request
	Header  http.Header
}

// visit opens a path or an address, and demands a status and some words.
func (b browser) visit(status int, address, words string) visited {
	b.Helper()
	if strings.HasPrefix(address, "/") {
		address = b.web.URL + address
	}
	req, err := http.NewRequestWithContext(b.Context(), http.MethodGet, address, nil)
	must(b.T, err)
	req.Header.Set("Accept", "text/html")
	res, err := b.client.Do(req)
	must(b.T, err)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	must(b.T, err)
	if res.StatusCode != status || !strings.Contains(string(text), words) {
		b.Fatalf("%s: got %d %s, want %d with %q", address, res.StatusCode, text, status, words)
	}
	return visited{res.Request, res.Header}
}

// token returns what the browser's cookie holds.
func (b browser) token() string {
	address, err := url.Parse(b.web.URL)
	must(b.T, err)
	for _, cookie := range b.client.Jar.Cookies(address) {
		if cookie.Name == tokenCookie {
			return cookie.Value
		}
	}
	return ""
}

func (r *rig) me() protocol.Me { return get[protocol.Me](r, "/api/troupe/me") }

// admit signs a person in as the routes would after the issuer's answer, which spares their throttle.
func (r *rig) admit(subject, name string, groups ...string) (*rig, error) {
	person := oidc.Person{Issuer: r.server.signIn.Settings.Issuer, Subject: subject, Name: name, Groups: groups}
	grant, err := r.server.signIn.Admit(r.Context(), person, users.Browser)
	return r.as(grant.Secret), err
}

func (r *rig) admitted(subject, name string, groups ...string) *rig {
	r.Helper()
	person, err := r.admit(subject, name, groups...)
	must(r.T, err)
	return person
}

func (r *rig) turnedAway(words, subject, name string, groups ...string) {
	r.Helper()
	if _, err := r.admit(subject, name, groups...); err == nil || !strings.Contains(err.Error(), words) {
		r.Fatalf("%s as %s: got %v, want a refusal with %q", subject, name, err, words)
	}
}

func TestABrowserSignsInAndOut(t *testing.T) {
	r, issuer := newIssuerRig(t)
	issuer.SignInAs(oidctest.Member("ada", "dev"))
	b := r.newBrowser()
	res := b.visit(200, "/?next=https://elsewhere.example", "console/app.js")
	equal(t, "where it ends", res.Request.URL.String(), r.web.URL+"/")
	set := strings.Join(res.Request.Response.Header.Values("Set-Cookie"), "\n")
	equal(t, set, strings.HasSuffix(set, "; HttpOnly; SameSite=Lax"), true)
	b.visit(200, "/api/troupe/me", `"name":"ada","role":"member"`)
	b.visit(403, "/api/troupe/user", "admin")

	byCookie := []string{"Authorization", "", "Cookie", tokenCookie + "=" + b.token()}
	for _, line := range []string{"POST /api/pair", "POST /auth/logout"} {
		r.call(403, line, "", append(byCookie, "Sec-Fetch-Site", "same-site")...)
	}
	equal(t, "the header comes first", parse[protocol.Data[protocol.Me]](r, r.call(200, "GET /api/troupe/me", "", byCookie[2:]...).text).Data.Name, "admin")
	removal := r.call(200, "POST /auth/logout", "", byCookie...).header.Get("Set-Cookie")
	equal(t, removal, strings.Contains(removal, "Max-Age=0"), true)
	equal(t, "a prompt in an open page", r.call(401, "GET /api/troupe/me", "", byCookie...).header.Get("WWW-Authenticate"), "")
	r.call(200, "POST /auth/logout", "", byCookie...)
	equal(t, "a prompt on request", b.visit(401, "/?password", "").Header.Get("WWW-Authenticate"), `Basic realm="Troupe"`)
}

func TestACallbackServesOnlyTheBrowserThatBegan(t *testing.T) {
	r, issuer := newIssuerRig(t)
	issuer.SignInAs(oidctest.Member("ada", "dev"))
	b := r.newBrowser()
	b.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if next.URL.Path == config.CallbackPath {
			return http.ErrUseLastResponse
		}
		return nil
	}
	first := b.visit(302, loginPath, "").Header.Get("Location")
	b.visit(302, loginPath, "") // Another tab.
	r.newBrowser().visit(400, first, "start it again")
	b.visit(200, first, "console/app.js")
	b.visit(400, first, "start it again")
}

func TestABrowserIsToldWhyItIsRefused(t *testing.T) {
	r, issuer := newIssuerRig(t, func(o *config.OIDC) { o.Group = "<dev>" })
	b := r.newBrowser()
	issuer.Down.Store(true)
	b.visit(502, "/", "/?password")
	issuer.Down.Store(false)
	b.visit(403, "/", "denied")
	issuer.SignInAs(oidctest.Member("eve", "sales"))
	b.visit(403, "/", "&lt;dev&gt;")
	equal(t, "users", len(get[[]protocol.UserInfo](r, usersPath)), 1)
}

func TestSigningInMovesToTheConfiguredAddress(t *testing.T) {
	r, _ := newIssuerRig(t, func(o *config.OIDC) { o.RedirectURL = "https://localhost:1/auth/callback" })
	b := r.newBrowser()
	b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	equal(t, "first", b.visit(302, loginPath, "").Header.Get("Location"), "https://localhost:1/auth/login?moved=true")
	b.visit(302, loginPath+"?moved=true", url.QueryEscape("https://localhost:1/auth/callback"))
	equal(t, "for pairing links", parse[protocol.ServerInfo](r, r.call(200, "GET /api/info", "").text).URLs, []string{"https://localhost:1"})
}

func TestOnlyASubjectLeadsToAUser(t *testing.T) {
	r, _ := newIssuerRig(t)
	r.admitted("1", "Ada Lovelace", "dev")
	equal(t, "after a change of name", r.admitted("1", "countess", "dev").me().ID, "Ada-Lovelace")
	r.turnedAway("another user's", "2", "ada-lovelace", "dev")
	r.turnedAway("another user's", "2", "Admin", "dev")
	equal(t, "with no usable name", strings.HasPrefix(r.admitted("3", "明", "dev").me().Name, "user-"), true)

	bob := r.member("bob")
	r.turnedAway(`your subject is "4"`, "4", "bob", "dev")
	bob.call(403, "PUT "+usersPath+"/bob/account", `{"subject":"4"}`)
	r.call(409, "PUT "+usersPath+"/bob/account", `{"subject":"1"}`)
	r.call(400, "PUT "+usersPath+"/admin/account", `{"subject":"4"}`)
	r.call(200, "PUT "+usersPath+"/bob/account", `{"subject":"4"}`)
	linked := r.admitted("4", "bob", "dev")
	equal(t, "once linked", linked.me().ID, "bob")
	r.call(200, "DELETE "+usersPath+"/bob/account", "")
	linked.call(401, "GET /api/troupe/me", "")
	bob.me()

	other := oidc.Person{Issuer: "https://other.example", Subject: "1", Name: "other", Groups: []string{"dev"}}
	grant, err := r.server.signIn.Admit(t.Context(), other, users.Browser)
	must(t, err)
	equal(t, "the same subject at another issuer", grant.User.ID, "other")
}

func TestARemovedUserDoesNotComeBack(t *testing.T) {
	r, _ := newIssuerRig(t)
	r.admitted("1", "ada", "dev")
	r.member("bob")
	for _, id := range []string{"ada", "bob"} {
		_, err := r.server.host.Users.Remove(t.Context(), id, true)
		must(t, err)
	}
	r.turnedAway("has been removed", "1", "a-new-name", "dev")
	r.turnedAway("is or was another user's", "2", "bob", "dev")
	r.member("ada")
	r.call(200, "PUT "+usersPath+"/ada/account", `{"subject":"1"}`)
	equal(t, "added and linked again", r.admitted("1", "ada", "dev").me().ID, "ada~2")
}

func TestGroupsDecideAtEachSignIn(t *testing.T) {
	r, _ := newIssuerRig(t)
	ada := r.admitted("1", "ada", "dev", "ops")
	equal(t, "in the admins' group", ada.me().Role, "admin")
	made := r.as(ada.newToken("ada", "{}").Token)
	paired := r.as(ada.pairDevice())
	given := r.as(r.newToken("ada", "{}").Token)
	r.admitted("1", "ada", "dev")
	equal(t, "out of it", ada.me().Role, "member")
	equal(t, "the host's keys", ada.me().HostKeys, true)

	r.admitted("1", "ada", "dev", "ops")
	r.turnedAway(`the group "dev"`, "1", "ada", "ops")
	for _, lost := range []*rig{ada, made, paired} {
		lost.call(401, "GET /api/troupe/me", "")
	}
	left := given.me()
	equal(t, "what is left", fmt.Sprint(left.Role, " ", left.HostKeys), "member false")
	equal(t, "back in the group", r.admitted("1", "ada", "dev").me().HostKeys, true)
}

func TestWithNoGroupsAStrangerGetsNoKeysAndRolesStay(t *testing.T) {
	r, _ := newIssuerRig(t, func(o *config.OIDC) { o.Group, o.AdminGroup = "", "" })
	equal(t, "the host's keys", r.admitted("1", "ada").me().HostKeys, false)
	r.call(200, "PATCH "+usersPath+"/ada", `{"role":"admin"}`)
	equal(t, "role", r.admitted("1", "ada").me().Role, "admin")
}

func TestRepeatedSignInsReplaceTheOldest(t *testing.T) {
	r, _ := newIssuerRig(t)
	var together sync.WaitGroup
	for range 25 {
		together.Go(func() {
			if _, err := r.admit("1", "ada", "dev"); err != nil {
				t.Error(err)
			}
		})
	}
	together.Wait()
	ada := r.admitted("1", "ada", "dev")
	equal(t, "tokens", len(get[[]protocol.Token](ada, usersPath+"/ada/token")), 20)
	equal(t, "users", len(get[[]protocol.UserInfo](r, usersPath)), 2)
}

func TestStrangersCannotFloodTheIssuer(t *testing.T) {
	r, _ := newIssuerRig(t)
	r.call(413, "POST /auth/device/token", `{"deviceCode":"`+strings.Repeat("x", maxPublicBytes)+`"}`, "Authorization", "")
	// A stranger who hangs up has used a turn all the same.
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	for range 1000 {
		w := httptest.NewRecorder()
		r.server.ServeHTTP(w, httptest.NewRequestWithContext(gone, "POST", "/auth/device", nil))
		if w.Code == http.StatusTooManyRequests {
			return
		}
	}
	t.Error("no request was refused")
}
