// Package rest sends HTTP requests to a server, or to the nodes of a cluster. Package
// client is built on it, and Troupe's own commands use it for the routes that the client
// does not cover.
//
// It guarantees that the password goes only to the URLs that it was given for, that no
// node gets a request twice, and that a request marked Once reaches at most one node.
// An error response is returned as a [*protocol.Error]. Callers must close every [Stream].
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	// DefaultTimeout suits a request that does not wait for a session's work.
	DefaultTimeout = time.Minute
	// Unlimited is the [Request.MaxReplyBytes] for a reply that is as large as a session.
	Unlimited = math.MaxInt64

	dialTimeout          = 5 * time.Second
	idleTimeout          = 90 * time.Second
	defaultMaxReplyBytes = 1 << 30
	maxErrorBytes        = 64 << 10
	maxRedirects         = 100
	maxIdleConns         = 64
)

// Client sends its requests to one node, and moves on to the next when that one fails.
// It is safe for concurrent use.
type Client struct {
	urls     []string
	password string
	http     *http.Client
	// current is the index in urls of the node that is tried first.
	current atomic.Int64
	// lastDraining is when a server last reported that it is shutting down.
	lastDraining atomic.Pointer[time.Time]
}

// New returns a client for the nodes at the given http or https URLs. transport may be nil.
func New(urls []string, password string, transport http.RoundTripper) (*Client, error) {
	if len(urls) == 0 {
		return nil, errors.New("no server URL was given")
	}
	if transport == nil {
		transport = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: maxIdleConns,
			IdleConnTimeout:     idleTimeout,
		}
	}
	c := &Client{
		password: password,
		http: &http.Client{
			Transport:     transport,
			CheckRedirect: checkRedirect,
		},
	}
	for _, text := range urls {
		if err := checkURL(text); err != nil {
			return nil, err
		}
		c.urls = append(c.urls, strings.TrimRight(text, "/"))
	}
	return c, nil
}

// checkRedirect follows only a redirect to the very same URL, with which a host passes a wait
// on to its successor. So the password goes to no other URL.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	same := next.Response.StatusCode == http.StatusTemporaryRedirect && next.URL.String() == earlier[0].URL.String()
	if !same || len(earlier) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

func checkURL(text string) error {
	invalid := fmt.Errorf("%q is not a server's URL, such as http://127.0.0.1:4096", text)
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return invalid
	case u.User != nil:
		return errors.New("a server's URL may not hold a password")
	case u.Scheme != "http" && u.Scheme != "https":
		return invalid
	case u.Host == "" || strings.ContainsAny(text, "?#"):
		return invalid
	}
	return nil
}

// Close frees the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Request describes one HTTP request.
type Request struct {
	Method string
	Path   string
	// Body is sent as JSON, unless it is nil.
	Body any
	// Once stops the request from being tried on another node after one may have received it.
	Once bool
	// Timeout is the time that each node has to answer. Zero is no limit.
	Timeout time.Duration
	// MaxReplyBytes limits the size of the reply. Zero means 1 GiB. See also [Unlimited].
	MaxReplyBytes int64
}

// Do sends r, and decodes the response into reply, unless reply is nil.
func (c *Client) Do(ctx context.Context, r Request, reply any) error {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = json.Marshal(r.Body); err != nil {
			return unsentError{err}
		}
	}
	return c.tryNodes(ctx, r.Once, func(node int) error { return c.exchange(ctx, node, r, body, reply) })
}

// exchange sends r to one node, and decodes its response.
func (c *Client) exchange(ctx context.Context, node int, r Request, body []byte, reply any) error {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, c.timeoutError(node, r.Timeout))
		defer cancel()
	}
	response, err := c.send(ctx, node, r.Method, r.Path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if reply != nil {
		limit := cmp.Or(r.MaxReplyBytes, defaultMaxReplyBytes)
		if err := json.NewDecoder(http.MaxBytesReader(nil, response.Body, limit)).Decode(reply); err != nil {
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
				err = fmt.Errorf("it is larger than %d bytes", limit)
			}
			return fmt.Errorf("read the answer of %s%s: %w", c.urls[node], r.Path, err)
		}
	}
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes) // A drained connection can be reused.
	return nil
}

func (c *Client) timeoutError(node int, timeout time.Duration) error {
	return fmt.Errorf("%s did not answer in %v", c.urls[node], timeout)
}

// send sends a request to one node. It returns the response if its status is 2xx, and
// otherwise an error.
func (c *Client) send(ctx context.Context, node int, method, path string, body []byte) (*http.Response, error) {
	if ctx.Err() != nil {
		return nil, unsentError{context.Cause(ctx)}
	}
	base := c.urls[node]
	request, err := http.NewRequestWithContext(ctx, method, base+path, bytes.NewReader(body))
	if err != nil {
		return nil, unsentError{err}
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	request.SetBasicAuth(protocol.User, c.password)
	response, err := c.http.Do(request)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		err = fmt.Errorf("no answer from %s: %w", base, errors.Unwrap(err))
		if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
			err = unsentError{err}
		}
		return nil, err
	}
	if response.Header.Get(protocol.DrainingHeader) != "" {
		c.noteDraining()
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	defer response.Body.Close()
	return nil, readError(base, request, response)
}

// readError returns the error in a response from the server at base.
func readError(base string, request *http.Request, response *http.Response) error {
	refusal := &protocol.Error{Status: response.StatusCode}
	// A body that is not a protocol error, such as a proxy's page, leaves Message empty.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(refusal)
	switch {
	case refusal.Status == http.StatusUnauthorized:
		_, cause, hasCause := strings.Cut(refusal.Message, ": ") // That of a token says whether it has expired.
		refusal.Message = base + " refused the password"
		if hasCause {
			refusal.Message += " (" + cause + ")"
		}
	case refusal.Message == "":
		refusal.Message = fmt.Sprintf("%s answered %s %s with %s", base, request.Method, request.URL.Path, response.Status)
	}
	return refusal
}
