// Package client drives a server through the HTTP calls that Troupe and OpenCode
// share, and checks what comes back.
//
// A turn counts only if every subscriber saw all its events in order, with the
// tool's result and the model's text. Every wait ends within the Client's
// timeout. Callers run one turn at a time in a Session, and Close the Client.
package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/bench/internal/provider"
)

const (
	// maxReply bounds a reply's body and an event.
	maxReply = 256 << 20
	// maxIdleConns is above any workload's clients, so that none has to redial.
	maxIdleConns = 4096
	// idleConnTime is well under any server's idle timeout. Otherwise a prompt could be sent on a
	// connection just as the server closes it.
	idleConnTime = time.Second
)

// Client talks to one run of one server.
type Client struct {
	urls      []string
	nextURL   atomic.Uint64
	password  string
	timeout   time.Duration
	model     *provider.Provider
	transport *http.Transport

	// life ends, with the cause, when a subscriber fails or the Client closes.
	life        context.Context
	end         context.CancelCauseFunc
	readers     sync.WaitGroup
	subscribers int
	sessions    sync.Map // by id
}

// New returns a Client for a server whose config points at model. With the URLs of
// a cluster's nodes, each call goes to the next.
func New(urls []string, password string, model *provider.Provider, timeout time.Duration) *Client {
	c := &Client{urls: urls, password: password, model: model, timeout: timeout}
	c.transport = &http.Transport{
		MaxIdleConnsPerHost: maxIdleConns,
		IdleConnTimeout:     idleConnTime,
		DisableCompression:  true,
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// Close ends the subscribers and the connections.
func (c *Client) Close() {
	c.end(nil)
	c.readers.Wait()
	c.transport.CloseIdleConnections()
}

// StatusError is a reply with a status of 300 or more.
type StatusError struct {
	Status     int
	RetryAfter string
	message    string
}

func (e *StatusError) Error() string { return e.message }

// Call sends body, which is JSON or nil, and returns the reply.
func (c *Client) Call(ctx context.Context, method, path string, body []byte) (gjson.Result, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	resp, err := c.send(ctx, c.transport, method, path, body)
	if err != nil {
		return gjson.Result{}, err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(resp.Body, maxReply))
	if err != nil {
		return gjson.Result{}, fmt.Errorf("%s %s: %w", method, path, err)
	}
	return gjson.ParseBytes(reply), nil
}

// Get is a Call without a body.
func (c *Client) Get(ctx context.Context, path string) (gjson.Result, error) {
	return c.Call(ctx, http.MethodGet, path, nil)
}

// Size returns the length of a route's body, which may be large.
func (c *Client) Size(ctx context.Context, path string) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	resp, err := c.send(ctx, c.transport, http.MethodGet, path, nil)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	return io.Copy(io.Discard, resp.Body)
}

func (c *Client) send(
	ctx context.Context, via *http.Transport, method, path string, body []byte,
) (*http.Response, error) {
	url := c.urls[c.nextURL.Add(1)%uint64(len(c.urls))]
	req, err := http.NewRequestWithContext(ctx, method, url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.SetBasicAuth("opencode", c.password)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := via.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", method, path, err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return resp, nil
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(io.LimitReader(resp.Body, 300)) // The status says enough.
	return nil, &StatusError{
		Status:     resp.StatusCode,
		RetryAfter: resp.Header.Get("Retry-After"),
		message:    fmt.Sprintf("%s %s: %s: %s", method, path, resp.Status, reply),
	}
}

// Poll calls done until it reports true or fails. what describes the wait, for the timeout's error.
func (c *Client) Poll(ctx context.Context, what string, done func() (bool, error)) error {
	const interval = 20 * time.Millisecond
	for deadline := time.Now().Add(c.timeout); time.Now().Before(deadline); {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.life.Done():
			return context.Cause(c.life)
		}
	}
	return fmt.Errorf("waited %v for %s", c.timeout, what)
}

func quote(s string) []byte { return gjson.AppendJSONString(nil, s) }
