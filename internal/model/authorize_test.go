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

func (signer) Forget() string { return "sign in" }

// counter's token is the number of times that it has been forgotten.
type counter struct{ forgotten int }

func (c *counter) Authorize(_ context.Context, req *http.Request) ([]string, error) {
	req.Header.Set("Authorization", fmt.Sprint(c.forgotten))
	return []string{"token"}, nil
}

func (c *counter) Forget() string {
	c.forgotten++
	return "run login"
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

func TestRefusedCredentialsAreRenewed(t *testing.T) {
	const help = " (To sign in again, or as someone else, run login.)"
	for _, tc := range []struct {
		status        int
		refusal, want string
		forgotten     int
	}{
		{401, "Revoked.", "Token 1: Revoked." + help, 2},
		{403, "It has expired.", "Token 1: It has expired." + help, 2},
		{403, "No such role.", "Token 0: No such role." + help, 1},
		{200, `{"error":{"code":401,"message":"Upstream."}}`, "Upstream.", 0},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(tc.status)
			if tc.status != http.StatusOK {
				fmt.Fprintf(w, "Token %s: ", r.Header.Get("Authorization"))
			}
			fmt.Fprint(w, tc.refusal)
		}))
		tokens := &counter{}
		wantFailure(t, ask(t, &Endpoint{BaseURL: server.URL, Credentials: tokens}, &Prompt{}, user("hi")), FailureAuth, false, tc.want)
		if tokens.forgotten != tc.forgotten {
			t.Errorf("%s: forgotten %d times", tc.refusal, tokens.forgotten)
		}
		server.Close()
	}
}
