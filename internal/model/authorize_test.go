package model

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
)

// signer signs a request's body, or fails with err.
type signer struct{ err error }

func signature(body io.Reader) string {
	sum := sha256.New()
	_, _ = io.Copy(sum, body)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (s signer) Authorize(_ context.Context, req *http.Request) ([]string, error) {
	if s.err != nil {
		return nil, s.err
	}
	body, err := req.GetBody()
	if err != nil {
		return nil, err
	}
	signed := signature(body)
	req.Header.Set("Authorization", signed)
	return []string{signed}, nil
}

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// changing returns a prompt whose interceptor passes each request to change.
func changing(change func(*http.Request)) *Prompt {
	wrap := func(_ context.Context, _ *Endpoint, next http.RoundTripper) (http.RoundTripper, error) {
		return transportFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			change(req)
			return next.RoundTrip(req)
		}), nil
	}
	return &Prompt{Interceptor: &Interceptor{Endpoint: wrap}}
}

func TestCredentials(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := r.Header.Get("Authorization")
		http.Error(w, fmt.Sprintf("signed %v by %s", header == signature(r.Body), header), http.StatusForbidden)
	}))
	defer server.Close()
	newBody := changing(func(req *http.Request) {
		req.Body = io.NopCloser(strings.NewReader("{}"))
		req.ContentLength = 2 // GetBody still gives the old body.
	})
	newHeader := changing(func(req *http.Request) { req.Header.Set("Authorization", "plugin") })

	for _, tc := range []struct {
		name    string
		err     error
		prompt  *Prompt
		passing bool
		want    string
	}{
		{"signed and scrubbed", nil, &Prompt{}, false, "signed true by [redacted]"},
		{"signed after a plugin's change", nil, newBody, false, "signed true by [redacted]"},
		{"a plugin's header wins", nil, newHeader, false, "signed false by plugin"},
		{"a configured header wins", errors.New("none"), &Prompt{Headers: map[string]string{"Authorization": "own"}}, false, "signed false"},
		{"none", errors.New("sign in"), &Prompt{}, false, "Cannot get credentials for p: sign in"},
		{"no file", &os.PathError{Op: "open", Path: "key", Err: syscall.ENOENT}, &Prompt{}, false, "open key"},
		{"unreachable", fmt.Errorf("token: %w", &net.OpError{Op: "dial", Err: errors.New("refused")}), &Prompt{}, true, "refused"},
		{"slow", context.DeadlineExceeded, &Prompt{}, true, "deadline"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			e := &Endpoint{BaseURL: server.URL, Credentials: signer{tc.err}}
			e.Ref.Provider = "p"
			wantFailure(t, ask(t, e, tc.prompt, user("hi")), FailureAuth, tc.passing, tc.want)
		})
	}
}
