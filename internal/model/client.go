package model

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/base/splice"
)

const (
	// maxIdleConns lets thousands of sessions keep a connection between steps.
	maxIdleConns    = 16384
	idleConnTimeout = 90 * time.Second
	connectTimeout  = 30 * time.Second

	// A connection is reused only if its response is read to the end. Once the reply is
	// complete, the client reads at most this many more bytes, for at most this long.
	maxDrain  = 64 << 10
	drainWait = 250 * time.Millisecond
	// errorWait bounds the wait for the body of an error status.
	errorWait = 10 * time.Second
)

// Client holds the connections to all providers.
type Client struct {
	// Blobs reads the blobs that messages name. Set it before the first request.
	Blobs splice.Opener

	http http.Client
}

// NewClient returns a Client that takes its proxy from the environment.
func NewClient() *Client {
	return &Client{http: http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         dial,
			TLSHandshakeTimeout: connectTimeout,
			ForceAttemptHTTP2:   true,
			MaxConnsPerHost:     connlimit.Own().Models,
			MaxIdleConns:        maxIdleConns,
			MaxIdleConnsPerHost: maxIdleConns,
			IdleConnTimeout:     idleConnTimeout,
			// Compression makes proxies hold deltas back.
			DisableCompression: true,
			// Retries would otherwise share a dead connection.
			HTTP2: &http.HTTP2Config{SendPingTimeout: connectTimeout},
		},
		// A redirect would take the history and the headers to an address
		// that nobody configured.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close closes the idle connections. Streams end with their contexts.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// request is what a wire format asks the transport to send.
type request struct {
	// path and query are escaped, and are added to those of the base URL.
	path, query string
	header      http.Header
	// body is sent piece by piece. The transport may read it even after post
	// has returned, so its bytes must never change.
	body [][]byte
}

// A decoder reads a successful response. It calls progress whenever the reply
// has advanced, and returns an *Error or the error from body.
type decoder func(body io.Reader, progress func()) error

// post makes one attempt. It returns nil, ctx's error or a scrubbed *Error.
func (c *Client) post(ctx context.Context, e *Endpoint, r request, decode decoder) error {
	lapsed, err := c.send(ctx, e, r, decode)
	if lapsed {
		_, err = c.send(ctx, e, r, decode)
	}
	return err
}

// send is post without its second try. lapsed says that the provider has refused a token that
// could be renewed, before it began a reply.
func (c *Client) send(ctx context.Context, e *Endpoint, r request, decode decoder) (lapsed bool, err error) {
	attempt, timeouts := watch(withAuthorization(ctx, e), e)
	defer timeouts.stop()

	accepted := false
	err = c.exchange(attempt, e, r, timeouts, func(body io.Reader, progress func()) error {
		accepted = true
		return decode(body, progress)
	})
	if err == nil || ctx.Err() != nil {
		return false, ctx.Err()
	}
	failure, ok := errors.AsType[*Error](err)
	switch {
	case ok:
		// It is already classified.
	case attempt.Err() != nil:
		failure = timeouts.failure()
	default:
		failure = transportFailure(err)
	}
	if !accepted {
		lapsed = forgetRefused(attempt, failure)
		e.nameKeySource(failure)
	}
	return lapsed, scrub(e.explainGuess(failure), e, authorizedSecrets(attempt)...)
}

// exchange sends r, and passes a successful response to decode.
func (c *Client) exchange(ctx context.Context, e *Endpoint, r request, timeouts *watchdog, decode decoder) error {
	req, err := r.build(ctx, e, c.Blobs)
	if err != nil {
		return err
	}
	if err := authorize(req); err != nil {
		return err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()

	if resp.StatusCode/100 != 2 {
		timeouts.expect("the rest of its error", errorWait)
		body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorRead)) // Without a body, the status is enough.
		return providerError(resp.StatusCode, retryAfter(resp.Header), string(body)).addWait(resp.Header)
	}
	progress := func() { timeouts.expect("output", e.IdleTimeout) }
	progress()
	if err := decode(resp.Body, progress); err != nil {
		if failure, ok := errors.AsType[*Error](err); ok {
			return failure.addWait(resp.Header)
		}
		return err
	}
	timeouts.expect("the end of its response", drainWait)
	_, _ = io.CopyN(io.Discard, resp.Body, maxDrain)
	return nil
}

func (r request) build(ctx context.Context, e *Endpoint, blobs splice.Opener) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.BaseURL, nil)
	if err != nil || !isHTTP(req.URL) {
		return nil, permanent(FailureInvalidRequest, "The base URL of %s is not an http or https URL", e.Ref)
	}
	req.URL.RawPath = strings.TrimRight(req.URL.EscapedPath(), "/") + r.path
	req.URL.Path, _ = url.PathUnescape(req.URL.RawPath) // Both halves are escaped well.
	req.URL.RawQuery = strings.Trim(req.URL.RawQuery+"&"+r.query, "&")

	req.Header = r.header.Clone()
	setHeaders(req, e)

	return req, setBody(req, r.body, blobs)
}

func setHeaders(req *http.Request, e *Endpoint) {
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "troupe")
	for name, value := range e.Headers {
		req.Header.Set(name, value)
	}
	if host := req.Header.Get("Host"); host != "" {
		req.Host = host
	}
}

func isHTTP(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }

func transportFailure(err error) *Error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err // The URL may hold a key.
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	badHeader := strings.Contains(err.Error(), "invalid header field") // net/http has no type for it.
	if untrusted || badHeader || errors.Is(err, http.ErrSchemeMismatch) {
		return permanent(FailureTransport, "The request cannot be sent to the provider: %v", err)
	}
	return transient(FailureTransport, "The connection to the provider failed: %v", err)
}
