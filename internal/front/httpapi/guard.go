package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"net/http"

	"github.com/troupe/troupe/internal/base/release"
	"github.com/troupe/troupe/internal/front/protocol"
)

// Guard puts a handler that is not part of the API behind the same checks as the API.
func Guard(password string, next http.Handler) http.Handler {
	g := newGuard(password)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refused := g.check(w, r)
		if refused == nil {
			next.ServeHTTP(w, r)
			return
		}
		text, _ := json.Marshal(refused) // Strings always encode.
		beginJSON(w, refused.Status, int64(len(text)))
		_, _ = w.Write(text) // The client may have gone.
	})
}

// guard checks a request's password and origin. An empty password lets nobody in.
type guard struct {
	credentials [sha256.Size]byte
	origins     http.CrossOriginProtection
}

func newGuard(password string) *guard {
	return &guard{credentials: hashCredentials(protocol.User, password)}
}

// check returns why r is refused, or nil. It sets the headers that go with either answer.
func (g *guard) check(w http.ResponseWriter, r *http.Request) *protocol.Error {
	user, password, _ := r.BasicAuth()
	given := hashCredentials(user, password)
	if subtle.ConstantTimeCompare(given[:], g.credentials[:]) != 1 || password == "" {
		w.Header().Set("WWW-Authenticate", `Basic realm="Troupe"`)
		return refusal(http.StatusUnauthorized, protocol.TagUnauthorized, "Authentication required")
	}
	// A browser that remembers the password sends it with any site's form.
	if err := g.origins.Check(r); err != nil {
		return refusal(http.StatusForbidden, protocol.TagForbidden, "A page of another origin may not change anything")
	}
	w.Header().Set("Server", "troupe/"+release.Version)
	return nil
}

// hashCredentials gives all credentials one length, so that the time to compare them reveals nothing.
func hashCredentials(user, password string) [sha256.Size]byte {
	return sha256.Sum256([]byte(user + ":" + password))
}
