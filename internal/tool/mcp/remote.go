package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxRedirects = 5
	maxHeaders   = 64 << 10
	// keepAlive is how long an unused HTTP connection stays open.
	keepAlive = 30 * time.Second
)

var errUnauthorized = errors.New("the server wants credentials; set them in its headers")

// remote carries messages over streamable HTTP. It stands between the SDK and
// the network, to add the headers and to bound what comes back.
type remote struct {
	connection *connection
	origin     *url.URL
	headers    map[string]string
	grace      time.Duration
	transport  *http.Transport
	sdkConn    sdk.Connection

	requests     context.Context // parent of every request; outlives the connection, so that the session can be closed
	abort        context.CancelFunc
	unauthorized atomic.Bool // the last POST got 401
}

func newRemote(conn *connection, grace time.Duration, c Config) (*remote, error) {
	origin, err := url.Parse(c.URL)
	if err != nil || !isWebURL(origin) {
		return nil, errors.New("it has neither a command nor a valid http or https URL")
	}
	r := &remote{
		connection: conn,
		origin:     origin,
		headers:    c.Headers,
		grace:      grace,
		transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			ForceAttemptHTTP2:      true,
			IdleConnTimeout:        keepAlive,
			MaxResponseHeaderBytes: maxHeaders,
		},
	}
	client := &http.Client{Transport: r, CheckRedirect: r.checkRedirect}
	streamable := sdk.StreamableClientTransport{Endpoint: c.URL, HTTPClient: client, MaxEventSize: maxMessage}
	if r.sdkConn, err = streamable.Connect(conn.ctx); err != nil { // This sends nothing.
		return nil, err
	}
	r.requests, r.abort = context.WithCancel(context.Background())
	return r, nil
}

func isWebURL(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

func (r *remote) Connect(context.Context) (sdk.Connection, error) { return r.sdkConn, nil }

// checkRedirect keeps the headers, which hold credentials, with the configured origin.
func (r *remote) checkRedirect(next *http.Request, via []*http.Request) error {
	if next.URL.Scheme != r.origin.Scheme || next.URL.Host != r.origin.Host {
		return errors.New("it redirects to another origin")
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	return nil
}

func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(request.Context())
	unwatch := context.AfterFunc(r.requests, cancel)
	release := func() {
		unwatch()
		cancel()
	}
	request = request.Clone(ctx)
	for name, value := range r.headers {
		request.Header.Set(name, value)
	}
	if request.Header["Idempotency-Key"] != nil || request.Header["X-Idempotency-Key"] != nil {
		request.GetBody = nil // Or else net/http would send it again over a broken connection.
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		release()
		return nil, err
	}
	if request.Method == http.MethodPost {
		r.unauthorized.Store(response.StatusCode == http.StatusUnauthorized)
	}
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	events := media == "text/event-stream" && response.StatusCode == http.StatusOK
	response.Body = &body{ReadCloser: response.Body, connection: r.connection, events: events, release: release}
	return response, nil
}

// disconnect tells the server that the session is over, and waits at most the grace period for that.
func (r *remote) disconnect() {
	timeout := time.AfterFunc(r.grace, r.abort)
	defer timeout.Stop()
	_ = r.sdkConn.Close() // A server that missed it expires the session.
	r.abort()
	r.transport.CloseIdleConnections()
}

func (r *remote) explain(err error) error {
	if r.unauthorized.Load() {
		return errUnauthorized
	}
	return err
}

// body bounds a response: a stream by its rate, and any other by its size. The
// SDK bounds the size of each event.
type body struct {
	io.ReadCloser
	connection *connection
	events     bool
	size       int
	release    func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.events {
		// A blank line ends each event.
		events := bytes.Count(p[:n], []byte("\n\n")) + bytes.Count(p[:n], []byte("\n\r\n"))
		if err := b.connection.count(events); err != nil {
			return 0, err
		}
		return n, err
	}
	b.size += n
	if b.size > maxMessage {
		return 0, b.connection.fail(errMessageSize)
	}
	return n, err
}

func (b *body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
