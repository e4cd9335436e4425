package httpapi

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/front/protocol"
)

func (r *rig) pairingCode() string {
	r.Helper()
	return parse[protocol.PairingCode](r, r.call(200, "POST /api/pair", "").text).Code
}

// pairDevice returns the token of a new pairing.
func (r *rig) pairDevice() string {
	r.Helper()
	return parse[protocol.PairingSession](r, r.call(200, "GET "+connectPath+r.pairingCode(), "", "Authorization", "").text).Token
}

func TestAPairingLinkWorksOnce(t *testing.T) {
	r := newRig(t, "")
	code := r.pairingCode()
	r.as(code).call(401, "GET /api/info", "")
	r.call(200, "HEAD "+connectPath+code, "", "Authorization", "")
	var redeemed atomic.Int64
	var racers sync.WaitGroup
	for range 5 {
		racers.Go(func() {
			res := r.open("GET "+connectPath+code, nil, "Authorization", "")
			res.Body.Close()
			if res.StatusCode == http.StatusOK {
				redeemed.Add(1)
			}
		})
	}
	racers.Wait()
	equal(t, "redeemed", redeemed.Load(), 1)
	r.refused(401, protocol.TagUnauthorized, "Pairing link expired or already used", "GET "+connectPath+code, "")

	b := r.newBrowser()
	b.visit(401, connectPath+code, "already used")
	b.visit(200, connectPath+r.pairingCode(), "console/app.js")
	b.visit(200, "/api/troupe/me", `"name":"admin"`)
}

func TestAPairedTokenEndsWithTheOneThatAsked(t *testing.T) {
	r := newRig(t, "")
	r.member("ada")
	first := r.newToken("ada", `{"expiresIn":3600}`)
	phone := r.as(r.as(first.Token).pairDevice())
	tablet := r.as(phone.pairDevice())
	me := tablet.me()
	equal(t, "user", me.Name+" "+me.Role, "ada member")
	equal(t, "expiry", me.Token.Expires, first.Expires)

	unused := phone.pairingCode()
	r.call(204, "DELETE "+usersPath+"/ada/token/"+first.ID, "")
	phone.call(401, "GET /api/info", "")
	tablet.call(401, "GET /api/info", "")
	r.call(401, "GET "+connectPath+unused, "")
}

func TestWhatThePasswordHasPairedEndsWithIt(t *testing.T) {
	r := newRig(t, "")
	phone := r.as(r.pairDevice())
	secrets := []string{phone.secret, phone.pairDevice()}
	code := r.pairingCode()
	changed := New(r.server.host, Options{Password: "another"})
	defer changed.Close()
	status := func(s *Server, path, secret string) int {
		w := httptest.NewRecorder()
		req := httptest.NewRequest(http.MethodGet, path, nil)
		req.SetBasicAuth(protocol.User, secret)
		s.ServeHTTP(w, req)
		return w.Code
	}
	for _, secret := range secrets {
		equal(t, "with the same password", status(r.server, "/api/info", secret), 200)
		equal(t, "with another", status(changed, "/api/info", secret), 401)
	}
	equal(t, "a code", status(changed, connectPath+code, ""), 401)
}
