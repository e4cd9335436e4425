// Package rest sends requests to a server, or to the nodes of a cluster. It is
// what package client stands on, and how Troupe's own commands call the routes
// that the client does not cover.
//
// It guarantees that the password goes only to the URLs that it was given for,
// that no node gets a request twice, and that a request marked Once reaches at
// most one. A server's refusal is a [*protocol.Error]. Callers owe it a Close for
// every [Stream].
package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	// DefaultTimeout suits a request that waits for no work.
	DefaultTimeout = time.Minute

	dialTimeout   = 5 * time.Second
	idleTimeout   = 90 * time.Second
	maxReplyBytes = 1 << 30
	maxErrorBytes = 64 << 10
	maxIdleConns  = 64
)

// Client calls one node until that fails. It is safe for concurrent use.
type Client struct {
	urls     []string
	password string
	http     *http.Client
	current  atomic.Int64
	// maxReplyBytes is lowered by tests.
	maxReplyBytes int64
	// saidDraining is when a server last said that it is shutting down.
	saidDraining atomic.Pointer[time.Time]
}

// New returns a client of the nodes at some http or https URLs. transport may be nil.
func New(urls []string, password string, transport http.RoundTripper) (*Client, error) {
	if len(urls) == 0 {
		return nil, errors.New("no server's URL was given")
	}
	if transport == nil {
		transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
			ForceAttemptHTTP2: true, MaxIdleConnsPerHost: maxIdleConns, IdleConnTimeout: idleTimeout,
		}
	}
	c := &Client{password: password, maxReplyBytes: maxReplyBytes, http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err == nil && u.User != nil {
			return nil, errors.New("a server's URL may not hold a password")
		}
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(text, "?#") {
			return nil, fmt.Errorf("%q is not a server's URL, such as http://127.0.0.1:4096", text)
		}
		c.urls = append(c.urls, strings.TrimRight(text, "/"))
	}
	return c, nil
}

// Close frees the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Request is a call of a route.
type Request struct {
	Method, Path string
	// Body is sent as JSON, unless it is nil.
	Body any
	// Once keeps the request from going to another node after one may have had it.
	Once bool
	// Timeout is the time that each node has to answer. Zero is no limit.
	Timeout time.Duration
	// AnySize lifts the limit on the answer, for one that is as large as a session.
	AnySize bool
}

// Do decodes the answer to r into reply, unless that is nil.
func (c *Client) Do(ctx context.Context, r Request, reply any) error {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = json.Marshal(r.Body); err != nil {
			return unsentError{err}
		}
	}
	return c.around(ctx, r.Once, func(node int) error { return c.exchange(ctx, node, r, body, reply) })
}

// around tries each node in turn, from the current one, until one is fit to answer.
func (c *Client) around(ctx context.Context, once bool, try func(node int) error) (err error) {
	first := int(c.current.Load())
	for i := range c.urls {
		node := (first + i) % len(c.urls)
		failure := try(node)
		if failure == nil || ctx.Err() != nil || !unfit(failure) {
			return failure
		}
		c.leave(node)
		if err == nil || !Unsent(failure) { // An answer says more than a refused connection.
			err = failure
		}
		if once && !Unsent(failure) {
			break
		}
	}
	return err
}

func (c *Client) leave(node int) {
	c.current.CompareAndSwap(int64(node), int64((node+1)%len(c.urls)))
}

// unfit reports whether another node might do better.
func unfit(err error) bool {
	refusal, ok := errors.AsType[*protocol.Error](err)
	return !ok || http.StatusBadGateway <= refusal.Status && refusal.Status <= http.StatusGatewayTimeout
}

type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// Unsent reports whether a request that failed with err is known to have reached no server.
func Unsent(err error) bool {
	_, ok := errors.AsType[unsentError](err)
	return ok
}

func (c *Client) exchange(ctx context.Context, node int, r Request, body []byte, reply any) error {
	if r.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, r.Timeout, c.late(node, r.Timeout))
		defer cancel()
	}
	response, err := c.send(ctx, node, r.Method, r.Path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if reply != nil {
		answer := response.Body
		if !r.AnySize {
			answer = http.MaxBytesReader(nil, answer, c.maxReplyBytes)
		}
		if err := json.NewDecoder(answer).Decode(reply); err != nil {
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
				err = fmt.Errorf("it is larger than %d bytes", c.maxReplyBytes)
			}
			return fmt.Errorf("read the answer of %s%s: %w", c.urls[node], r.Path, err)
		}
	}
	_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes) // Reading to the end keeps the connection.
	return nil
}

func (c *Client) late(node int, timeout time.Duration) error {
	return fmt.Errorf("%s did not answer in %v", c.urls[node], timeout)
}

// send returns a response of status 2xx.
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
	refusal := &protocol.Error{Status: response.StatusCode}
	// Whatever is no error of the protocol's is named by its status.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(refusal)
	switch {
	case refusal.Status == http.StatusUnauthorized:
		refusal.Message = base + " refused the password"
	case refusal.Message == "":
		refusal.Message = fmt.Sprintf("%s answered %s %s with %s", base, method, request.URL.Path, response.Status)
	}
	return nil, refusal
}
