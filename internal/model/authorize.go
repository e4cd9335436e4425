package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// credentialsTimeout bounds the wait for a token or a signature.
const credentialsTimeout = time.Minute

// Credentials authorize requests by other means than a fixed key, such as a token that expires
// or a signature. Many sessions share them, so they must be safe for concurrent use. They
// should do no work before the first request, and keep a token for as long as it lasts.
type Credentials interface {
	// Authorize sets the headers of the finished request, and returns the secrets in them.
	// It may read the body through req.GetBody. It is called again for a request that has
	// passed through an [Interceptor].
	//
	// An error should say how to sign in, and hold no secret. Another attempt is worth making
	// if it wraps a network error, or an error whose method Temporary reports true.
	Authorize(ctx context.Context, req *http.Request) (secrets []string, err error)
	// Forget drops what they have kept, so that the next request finds a new sign-in.
	// It returns how to make one. It does not block.
	Forget() (help string)
}

// authorization applies an endpoint's credentials to one attempt.
type authorization struct {
	endpoint *Endpoint

	mu      sync.Mutex // A plugin's transport may send from any goroutine.
	header  string     // the Authorization header that the credentials first set
	secrets []string
}

type authorizationKey struct{}

// withAuthorization returns a context whose requests [authorize] applies e's credentials to.
func withAuthorization(ctx context.Context, e *Endpoint) context.Context {
	if e.Credentials == nil {
		return ctx
	}
	return context.WithValue(ctx, authorizationKey{}, &authorization{endpoint: e})
}

// authorize applies the credentials in req's context, if there are any. An Authorization
// header that the config or a plugin has set wins over them.
func authorize(req *http.Request) error {
	a, ok := req.Context().Value(authorizationKey{}).(*authorization)
	if !ok {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if req.Header.Get("Authorization") != a.header {
		return nil
	}
	ctx, cancel := context.WithTimeout(req.Context(), credentialsTimeout)
	defer cancel()
	secrets, err := a.endpoint.Credentials.Authorize(ctx, req)
	if err != nil {
		return credentialsFailure(a.endpoint, err)
	}
	a.secrets = append(a.secrets, secrets...)
	if a.header == "" {
		a.header = req.Header.Get("Authorization")
	}
	return nil
}

// authorizedSecrets returns the secrets that credentials have put in the requests of ctx.
func authorizedSecrets(ctx context.Context) []string {
	a, ok := ctx.Value(authorizationKey{}).(*authorization)
	if !ok {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.secrets
}

// forgetRefused makes the credentials of ctx start anew if the provider has refused them, and adds
// to failure how to sign in. It reports whether they had lapsed, in which case new ones may work.
func forgetRefused(ctx context.Context, failure *Error) (lapsed bool) {
	a, ok := ctx.Value(authorizationKey{}).(*authorization)
	f := &failure.Failure
	if !ok || f.Type != FailureAuth || f.Status == 0 || authorizedSecrets(ctx) == nil {
		return false
	}
	lapsed = f.Status == http.StatusUnauthorized || strings.Contains(f.Message, "expired") // AWS says so with a 403.
	f.Message += " (To sign in again, or as someone else, " + a.endpoint.Credentials.Forget() + ".)"
	return lapsed
}

// nameKeySource adds to a refusal of e's API key whose key that is, and where it came from.
func (e *Endpoint) nameKeySource(failure *Error) {
	f := &failure.Failure
	if f.Type == FailureAuth && f.Status != 0 && e.APIKey != "" && e.KeySource != "" {
		f.Message += fmt.Sprintf(" (The API key for the provider %q came from %s.)", e.Ref.Provider, e.KeySource)
	}
}

func credentialsFailure(e *Endpoint, err error) *Error {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure // The body could not be read.
	}
	failure := permanent(FailureAuth, "Cannot get credentials for %s: %v", e.Ref.Provider, err)
	_, unreachable := errors.AsType[*net.OpError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	var temporary interface{ Temporary() bool }
	failure.Retryable = unreachable || unanswered || errors.As(err, &temporary) && temporary.Temporary()
	return failure
}

// reauthorizer is the transport below an [Interceptor]. A plugin may have changed the address or
// the body, which a signature covers.
type reauthorizer struct{ next http.RoundTripper }

func (t reauthorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	// A plugin that replaces the body may leave GetBody as it was.
	body, err := io.ReadAll(cmp.Or[io.ReadCloser](req.Body, http.NoBody))
	if req.Body != nil {
		_ = req.Body.Close()
	}
	if err != nil {
		return nil, err
	}
	req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	req.Body, _ = req.GetBody()
	req.ContentLength = int64(len(body))
	if err := authorize(req); err != nil {
		return nil, err
	}
	return t.next.RoundTrip(req)
}
