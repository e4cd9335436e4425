package httpapi

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

func TestAnAdminManagesUsers(t *testing.T) {
	r := newRig(t, "")
	r.call(200, "POST /api/troupe/user", `{"name":"ada"}`)
	const ada = "/api/troupe/user/ada"
	r.call(200, "PATCH "+ada, fmt.Sprintf(`{"grant":[%q],"hostKeys":false,"limits":{"day":{"cost":5},"running":0}}`, r.dir))
	u := get[protocol.UserInfo](r, ada)
	equal(t, "her settings", []any{u.Role, len(u.Directories), u.HostKeys, *u.Limits.Day, *u.Limits.Running, u.Defaults},
		[]any{"member", 1, false, session.Budget{Cost: 5}, 0, []string{"diskBytes", "month"}})
	r.call(200, "PATCH "+ada, fmt.Sprintf(`{"role":"admin","withdraw":[%q],"reset":["running"]}`, u.Directories[0]+"/"))
	u = get[protocol.UserInfo](r, ada)
	equal(t, "her next settings", []any{u.Role, u.Directories, *u.Limits.Day, *u.Limits.Running},
		[]any{"admin", []string{}, session.Budget{Cost: 5}, 32})

	for _, c := range []struct {
		status            int
		line, body, cause string
	}{
		{409, "POST /api/troupe/user", `{"name":"ADA"}`, "already"},
		{409, "POST /api/troupe/user", `{"name":"admin"}`, "password"},
		{400, "POST /api/troupe/user", `{"name":"ada~2"}`, "not a user's name"},
		{400, "POST /api/troupe/user", `{"name":"bob","role":"root"}`, `"root"`},
		{400, "PATCH " + ada, `{"grant":["app"]}`, "absolute"},
		{400, "PATCH " + ada, `{"withdraw":["/app"]}`, "no grant"},
		{400, "PATCH " + ada, `{"limits":{"days":{"cost":1}}}`, `"days"`},
		{400, "PATCH " + ada, `{"limits":{"diskBytes":-1}}`, "negative"},
		{400, "PATCH " + ada, `{"reset":["role"]}`, `"role"`},
		{400, "PATCH /api/troupe/user/admin", `{"role":"member"}`, "stays an admin"},
		{404, "POST /api/troupe/user/bob/token", `{}`, "bob"},
		{404, "DELETE " + ada + "/token/none", ``, "none"},
		{400, "POST " + ada + "/token", `{"expiry":60}`, `"expiry"`},
		{400, "POST " + ada + "/token", `{"expiresIn":0}`, "seconds"},
		{400, "POST " + ada + "/token", `{"expires":1800000000}`, "expired already"},
	} {
		if e := parse[protocol.Error](r, r.call(c.status, c.line, c.body).text); !strings.Contains(e.Message, c.cause) {
			t.Errorf("%s %s: got %q, want %q", c.line, c.body, e.Message, c.cause)
		}
	}
	names := each(get[[]protocol.UserInfo](r, "/api/troupe/user"), func(u protocol.UserInfo) string { return u.Name })
	equal(t, "users", names, []string{"ada", "admin"})
}

func TestATokenGoesWhereThePasswordDoes(t *testing.T) {
	r := newRig(t, "")
	ada, admin := r.member("ada"), r.as(r.newToken("admin", "").Token)
	for name, credentials := range map[string][]string{
		"ada":   {"", "Bearer " + ada.secret, "bearer " + ada.secret, basicAuth("anyone", ada.secret), basicAuth("", ada.secret)},
		"admin": {"Bearer " + admin.secret, basicAuth(protocol.User, password)},
	} {
		for _, value := range credentials {
			headers := []string{"Authorization", value}[:min(2, len(value))]
			equal(t, "the user", parse[protocol.Data[protocol.Me]](r, ada.call(200, "GET /api/troupe/me", "", headers...).text).Data.Name, name)
		}
	}
	equal(t, "sessions", []string{admin.create("{}")}, idsAt(r, "/api/session"))

	metrics := r.server.Guard(http.NotFoundHandler())
	for secret, want := range map[string]int{"": 401, ada.secret: 403, admin.secret: 404, password: 404} {
		equal(t, "the status behind the guard", statusOf(metrics, secret), want)
	}
}

func basicAuth(user, secret string) string {
	req := http.Request{Header: http.Header{}}
	req.SetBasicAuth(user, secret)
	return req.Header.Get("Authorization")
}

func statusOf(h http.Handler, secret string) int {
	req, res := httptest.NewRequest(http.MethodGet, "/metrics", nil), httptest.NewRecorder()
	req.SetBasicAuth(protocol.User, secret)
	h.ServeHTTP(res, req)
	return res.Code
}

func TestAMembersTokensEndWithTheOneThatMadeThem(t *testing.T) {
	r := newRig(t, "")
	bob := r.member("bob")
	r.member("ada")
	first := r.newToken("ada", `{"expiresIn":3600}`)
	ada := r.as(first.Token)
	second := ada.newToken("ada", `{"label":"mine"}`)
	equal(t, "its expiry and parent", []any{second.Expires, second.Parent}, []any{first.Expires, first.ID})
	if list := ada.call(200, "GET /api/troupe/user/ada/token", "").text; !strings.Contains(list, second.ID) || strings.Contains(list, token.Prefix) {
		t.Errorf("her tokens are %s", list)
	}
	for _, line := range []string{"POST ada/token", "GET ada/token", "DELETE ada/token/" + first.ID, "GET nobody/token", "POST admin/token", "PATCH bob"} {
		bob.call(403, strings.Replace(line, " ", " /api/troupe/user/", 1), "{}")
	}
	bob.call(404, "DELETE /api/troupe/user/bob/token/"+first.ID, "")

	ada.call(204, "DELETE /api/troupe/user/ada/token/"+first.ID, "")
	r.as(second.Token).refused(401, protocol.TagUnauthorized, "revoked", "GET /api/troupe/me", "")

	entries, err := r.server.host.Audit.List(t.Context(), session.AuditQuery{})
	must(t, err)
	trail := fmt.Sprint(each(entries, func(e session.AuditEntry) []string { return []string{e.Action, e.User, e.Subject, e.Target, e.Address} }))
	for _, want := range []string{"user.add admin ada ", "token.create ada ada " + second.ID, "token.revoke ada ada " + first.ID, "auth.check   "} {
		if !strings.Contains(trail, "["+want+" 127.0.0.1]") {
			t.Errorf("the audit stream lacks %q: %s", want, trail)
		}
	}
}

func TestARevocationEndsStreamsWaitsAndBodies(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	r.prompt(id, "hold")
	lost := r.newToken("admin", "")
	thief := r.as(lost.Token)
	events, kept := thief.subscribe(""), r.subscribe("")
	// The server asks for a body only once it has let the request in.
	begin := func(line string) (io.Writer, *bufio.Reader) {
		conn := thief.dial(line, "Content-Length: 2", "Expect: 100-continue")
		replies := bufio.NewReader(conn)
		equal(t, "the first answer to "+line, nextStatus(t, replies), http.StatusContinue)
		return conn, replies
	}
	wait, waitReplies := begin("POST /api/experimental/session/" + id + "/wait")
	fmt.Fprint(wait, "{}")
	late, lateReplies := begin("GET /api/troupe/me") // Its handler does not look at its context.

	r.call(204, "DELETE /api/troupe/user/admin/token/"+lost.ID, "")
	events.until("")
	equal(t, "the wait's status", nextStatus(t, waitReplies), 401)
	fmt.Fprint(late, "{}")
	equal(t, "the late body's status", nextStatus(t, lateReplies), 401)
	r.create("{}")
	kept.until("session.created")
}

func nextStatus(t *testing.T, replies *bufio.Reader) int {
	t.Helper()
	res, err := http.ReadResponse(replies, nil)
	must(t, err)
	defer res.Body.Close()
	return res.StatusCode
}

func TestOnlyGuessesAreSlowed(t *testing.T) {
	const random, wrongToken = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", token.Prefix + "AAAAAAAAAAAAAAAAAAAAAAAAAA"
	for _, c := range []struct {
		name, password, guess, then string
		slowed                      bool
	}{
		{"a wrong password", password, "guess", "another", true},
		{"a wrong token", password, wrongToken, wrongToken, true},
		{"a chosen password among wrong ones", password, "guess", password, true},
		{"a generated password among wrong ones", random, "guess", random, false},
		{"the password among wrong tokens", password, wrongToken, password, false},
		{"a token among wrong ones", password, wrongToken, "token", false},
		{"a token among wrong passwords", password, "guess", "token", false},
		{"a guess after requests without credentials", password, "", "guess", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, secret := guardedServer(t, c.password)
				if _, err := s.host.Users.Add(t.Context(), users.User{Name: "ada"}); err != nil {
					t.Fatal(err)
				}
				h := s.Guard(http.NotFoundHandler())
				for range 20 {
					equal(t, "the status of a guess", statusOf(h, c.guess), 401)
				}
				start := time.Now()
				statusOf(h, strings.Replace(c.then, "token", secret, 1))
				equal(t, "slowed", time.Since(start) > 0, c.slowed)
			})
		})
	}
}

func TestWrongPasswordsHoldNobodyUpOnAHostWithNoUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := guardedServer(t, password)
		h := s.Guard(http.NotFoundHandler())
		start := time.Now()
		for range 50 {
			equal(t, "the status of a guess", statusOf(h, "guess"), 401)
		}
		equal(t, "the status of the password", statusOf(h, password), 404)
		equal(t, "the wait", time.Since(start), 0)
	})
}

// guardedServer returns as much of a server as its guard needs, and an admin's token that expires.
func guardedServer(t testing.TB, password string) (s *Server, secret string) {
	j, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close() })
	registry := users.New(users.Options{Records: record.NewStore(port.SingleJournal(j))})
	_, secret, err = registry.Issue(t.Context(), "", users.NewToken{Expires: time.Now().Add(time.Hour)})
	if err != nil {
		t.Fatal(err)
	}
	host := Host{Users: registry, InFlight: inflight.New(1 << 20), Sessions: Sessions{Control: idleHost{}, Streams: idleHost{}}}
	return &Server{host: host, inFlight: host.InFlight, guard: newGuard(password, registry)}, secret
}

// idleHost has what a server asks of its host as it refuses a request.
type idleHost struct {
	Control
	Streams
}

func (idleHost) Closing() <-chan struct{} { return nil }

// BenchmarkGuard times all that a request passes before its handler.
func BenchmarkGuard(b *testing.B) {
	s, secret := guardedServer(b, password)
	for name, value := range map[string]string{
		"password": basicAuth(protocol.User, password), "basic": basicAuth(protocol.User, secret), "bearer": "Bearer " + secret,
	} {
		b.Run(name, func(b *testing.B) {
			req, res := httptest.NewRequest(http.MethodPost, "/api/session", nil), httptest.NewRecorder()
			req.Header.Set("Authorization", value)
			served := 0
			h := s.Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ }))
			b.ReportAllocs()
			for b.Loop() {
				h.ServeHTTP(res, req)
			}
			equal(b, "requests served", served, b.N)
		})
	}
}
