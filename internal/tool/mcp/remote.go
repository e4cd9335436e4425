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
	link      *link
	origin    *url.URL
	headers   map[string]string
	grace     time.Duration
	transport *http.Transport
	conn      sdk.Connection

	requests     context.Context // ends every request; outlives the link by the goodbye
	abort        context.CancelFunc
	unauthorized atomic.Bool // the last POST got 401
}

func newRemote(l *link, grace time.Duration, c Config) (*remote, error) {
	origin, err := url.Parse(c.URL)
	if err != nil || origin.Host == "" || origin.Scheme != "http" && origin.Scheme != "https" {
		return nil, errors.New("it has neither a command nor a valid http or https URL")
	}
	r := &remote{link: l, origin: origin, headers: c.Headers, grace: grace, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		IdleConnTimeout: keepAlive, MaxResponseHeaderBytes: maxHeaders,
	}}
	client := &http.Client{Transport: r, CheckRedirect: r.checkRedirect}
	streamable := sdk.StreamableClientTransport{Endpoint: c.URL, HTTPClient: client, MaxEventSize: maxMessage}
	if r.conn, err = streamable.Connect(l.life); err != nil { // This sends nothing.
		return nil, err
	}
	r.requests, r.abort = context.WithCancel(context.Background())
	return r, nil
}

func (r *remote) Connect(context.Context) (sdk.Connection, error) { return r.conn, nil }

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
	release := func() { unwatch(); cancel() }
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
	response.Body = &body{ReadCloser: response.Body, link: r.link, events: events, release: release}
	return response, nil
}

// hangUp gives the server the grace period to hear that the session is over.
func (r *remote) hangUp() {
	defer time.AfterFunc(r.grace, r.abort).Stop()
	_ = r.conn.Close() // A server that missed it expires the session.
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
	link    *link
	events  bool
	size    int
	release func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.events {
		if err := b.link.count(bytes.Count(p[:n], []byte("\n\n")) + bytes.Count(p[:n], []byte("\n\r\n"))); err != nil {
			return 0, err
		}
	} else if b.size += n; b.size > maxMessage {
		return 0, b.link.fail(errMessageSize)
	}
	return n, err
}

func (b *body) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
