// Package remote is the HTTP client of Troupe's own commands.
//
// It guarantees that a request is sent once, and the password only to the URL
// that it was given for. It recovers from nothing. A server's refusal is a
// [*protocol.Error]. Callers owe it a Close for every [Stream].
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/protocol"
)

const (
	// answerTimeout bounds a request that waits for no work.
	answerTimeout = time.Minute
	maxReplyBytes = 1 << 30
	maxErrorBytes = 64 << 10
	maxIdleConns  = 64
)

// Client calls one server. It is safe for concurrent use.
type Client struct {
	url, password string
	http          *http.Client
}

// New returns a client of the server at an http or https URL.
func New(serverURL, password string) (*Client, error) {
	u, err := url.Parse(serverURL)
	if err == nil && u.User != nil {
		return nil, errors.New("a server's URL may not hold a password: set TROUPE_PASSWORD")
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, fmt.Errorf("%q is not a server's URL, such as http://127.0.0.1:4096", serverURL)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = maxIdleConns
	return &Client{url: strings.TrimRight(serverURL, "/"), password: password, http: &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Close frees the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// HasStatus reports whether err is a server's answer with that HTTP status.
func HasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*protocol.Error](err)
	return ok && refusal.Status == status
}

// get returns the data of a reply that is wrapped in {data}.
func get[T any](ctx context.Context, c *Client, path string) (T, error) {
	var reply protocol.Data[T]
	err := c.call(ctx, http.MethodGet, path, nil, &reply)
	return reply.Data, err
}

// call makes a request that the server should answer promptly.
func (c *Client) call(ctx context.Context, method, path string, body, reply any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, answerTimeout, fmt.Errorf("%s did not answer in %v", c.url, answerTimeout))
	defer cancel()
	return c.await(ctx, method, path, body, reply)
}

// await makes a request that may take as long as the work that it waits for.
func (c *Client) await(ctx context.Context, method, path string, body, reply any) error {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if reply == nil {
		// Reading to the end keeps the connection.
		_, _ = io.CopyN(io.Discard, response.Body, maxErrorBytes)
		return nil
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(reply); err != nil {
		return fmt.Errorf("read the answer of %s%s: %w", c.url, path, err)
	}
	return nil
}

// send returns a response of status 2xx.
func (c *Client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+path, &content)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	request.SetBasicAuth(protocol.User, c.password)
	response, err := c.http.Do(request)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, fmt.Errorf("no answer from %s: %w", c.url, errors.Unwrap(err))
	case response.StatusCode/100 != 2:
		defer response.Body.Close()
		return nil, c.refusal(response)
	}
	return response, nil
}

func (c *Client) refusal(response *http.Response) error {
	e := &protocol.Error{Status: response.StatusCode}
	// Whatever is no error of the protocol's is named by its status.
	_ = json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(e)
	switch request := response.Request; {
	case e.Status == http.StatusUnauthorized:
		e.Message = c.url + " refused the password: set TROUPE_PASSWORD to the one that it was started with"
	case e.Message == "":
		e.Message = fmt.Sprintf("%s answered %s %s with %s", c.url, request.Method, request.URL.Path, response.Status)
	}
	return e
}
