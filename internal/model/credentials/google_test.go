package credentials

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const refreshToken = "1//refresh-token"

// googleFile writes credentials whose tokens come from handler. members is the rest of their JSON.
func googleFile(t *testing.T, members string, handler http.HandlerFunc) *Google {
	t.Helper()
	t.Setenv("GOOGLE_CLOUD_QUOTA_PROJECT", "")
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "key.json")
	if err := os.WriteFile(path, fmt.Appendf(nil, "\uFEFF{\"token_uri\":%q,\r\n%s}", server.URL, members), 0o600); err != nil {
		t.Fatal(err)
	}
	return &Google{File: func() string { return path }}
}

func userMembers(extra string) string {
	return `"type":"authorized_user","client_id":"id","client_secret":"client-secret-1","refresh_token":"` + refreshToken + `"` + extra
}

func grant(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, `{"access_token":"token","expires_in":3600}`)
}

func authorizeGoogle(ctx context.Context, g *Google) (*http.Request, error) {
	req := httptest.NewRequest(http.MethodPost, "/", nil)
	secrets, err := g.Authorize(ctx, req)
	if err == nil && !slices.Equal(secrets, []string{"token"}) {
		err = fmt.Errorf("the secrets are %q", secrets)
	}
	return req, err
}

func TestGoogleSharesOneToken(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	if err != nil {
		t.Fatal(err)
	}
	private := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	account := fmt.Sprintf(`"type":"service_account","project_id":"own","client_email":"a@b","private_key":%q`, private)
	for _, tc := range []struct{ members, want, secret string }{
		{account, "own Bearer token ", strings.Split(private, "\n")[2]},
		{userMembers(`,"quota_project_id":"billed"`), "billed Bearer token billed", refreshToken},
	} {
		var grants atomic.Int32
		g := googleFile(t, tc.members, func(w http.ResponseWriter, r *http.Request) {
			grants.Add(1)
			grant(w, r)
		})
		var requests sync.WaitGroup
		for range 8 {
			requests.Go(func() {
				req, err := authorizeGoogle(t.Context(), g)
				got := GoogleProject(g.File()) + " " + req.Header.Get("Authorization") + " " + req.Header.Get("X-Goog-User-Project")
				if err != nil || got != tc.want {
					t.Errorf("got %q and %v, want %q", got, err, tc.want)
				}
			})
		}
		requests.Wait()
		if secrets := GoogleSecrets(g.File()); grants.Load() != 1 || !slices.Contains(secrets, tc.secret) {
			t.Errorf("got %d tokens, and the secrets %q", grants.Load(), secrets)
		}
	}
}

func TestGoogleFailures(t *testing.T) {
	refuse := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, "bad "+r.FormValue("refresh_token"), status)
		}
	}
	for _, tc := range []struct {
		g       *Google
		want    string
		passing bool
	}{
		{googleFile(t, userMembers(""), refuse(http.StatusBadRequest)), "bad [redacted]", false},
		{googleFile(t, userMembers(""), refuse(http.StatusServiceUnavailable)), "503", true},
		{googleFile(t, `"type":"other"`, grant), "key.json", false},
		{&Google{File: func() string { return filepath.Join(t.TempDir(), "none") }}, "gcloud auth", false},
		{&Google{File: func() string { return `{"refresh_token":"` + refreshToken + `"}` }}, "not its content", false},
	} {
		_, err := authorizeGoogle(t.Context(), tc.g)
		var temporary interface{ Temporary() bool }
		passing := errors.As(err, &temporary) && temporary.Temporary()
		if text := fmt.Sprint(err); !strings.Contains(text, tc.want) || strings.Contains(text, refreshToken) || passing != tc.passing {
			t.Errorf("got %v, passing %v; want %q", err, passing, tc.want)
		}
	}
}

func TestGoogleTakesANewSignIn(t *testing.T) {
	g := googleFile(t, userMembers(""), http.NotFound)
	if _, err := authorizeGoogle(t.Context(), g); err == nil {
		t.Fatal("the old sign-in works")
	}
	if err := os.Rename(googleFile(t, userMembers(""), grant).File(), g.File()); err != nil {
		t.Fatal(err)
	}
	if _, err := authorizeGoogle(t.Context(), g); err != nil {
		t.Error(err)
	}
	if err := os.Rename(googleFile(t, userMembers(`,"quota_project_id":"other"`), grant).File(), g.File()); err != nil {
		t.Fatal(err)
	}
	g.Forget()
	if req, err := authorizeGoogle(t.Context(), g); req.Header.Get("X-Goog-User-Project") != "other" {
		t.Errorf("got %v and %v after a refusal", req.Header, err)
	}
}

func TestGoogleIsNotAwaitedAfterAnInterrupt(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	release := make(chan struct{})
	g := googleFile(t, userMembers(""), func(w http.ResponseWriter, r *http.Request) {
		interrupt()
		<-release
		grant(w, r)
	})
	_, err := authorizeGoogle(ctx, g)
	close(release)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if _, err := authorizeGoogle(t.Context(), g); err != nil {
		t.Errorf("the next request: %v", err)
	}
}
