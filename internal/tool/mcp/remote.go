package mcp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/exec/sandbox/proxy"
)

const (
	maxRedirects = 5
	maxHeaders   = 64 << 10
	// keepAlive is how long an unused HTTP connection stays open.
	keepAlive = 30 * time.Second

	sessionHeader = "Mcp-Session-Id"
	versionHeader = "Mcp-Protocol-Version"
)

var errUnauthorized = errors.New("the server wants credentials; set them in its headers")

// remote carries messages over streamable HTTP. It stands between the SDK and
// the network, to add the headers, to bound what comes back, and to keep a refused
// request from ending the connection.
type remote struct {
	sdk.Connection // sends the POSTs and reads their answers

	connection *connection
	origin     *url.URL
	config     Config
	grace      time.Duration
	transport  http.RoundTripper
	client     *http.Client

	incoming chan jsonrpc.Message // from the answers and the GET stream
	failed   chan struct{}        // no more answers come, because of readErr
	readErr  error

	version     atomic.Value // of the protocol, once agreed
	established atomic.Bool  // the handshake is over

	requests     context.Context // parent of every request; outlives the connection, so that the session can be closed
	abort        context.CancelFunc
	unauthorized atomic.Bool // the last POST got 401
}

func (s *server) newRemote(conn *connection) (*remote, error) {
	c := s.config
	origin, err := url.Parse(c.URL)
	if err != nil || !isWebURL(origin) {
		return nil, errors.New("it has neither a command nor a valid http or https URL")
	}
	network, err := s.network(conn.trust)
	if err != nil {
		return nil, err
	}
	r := &remote{
		connection: conn,
		origin:     origin,
		config:     c,
		incoming:   make(chan jsonrpc.Message),
		failed:     make(chan struct{}),
		grace:      s.pool.options.Grace,
		transport:  network,
	}
	r.client = &http.Client{Transport: r, CheckRedirect: r.checkRedirect}
	streamable := sdk.StreamableClientTransport{
		Endpoint:             c.URL,
		HTTPClient:           r.client,
		MaxEventSize:         maxMessage,
		DisableStandaloneSSE: true, // See listen.
	}
	if r.Connection, err = streamable.Connect(conn.ctx); err != nil { // This sends nothing.
		return nil, err
	}
	r.requests, r.abort = context.WithCancel(context.Background())
	go r.readAnswers()
	return r, nil
}

// network returns the way to a remote server. The host itself makes the requests, so those of a
// member's own server pass the rules of their sandbox, each redirect again.
func (s *server) network(t trust) (http.RoundTripper, error) {
	if t != fromMember {
		return &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			ForceAttemptHTTP2:      true,
			IdleConnTimeout:        keepAlive,
			MaxResponseHeaderBytes: maxHeaders,
		}, nil
	}
	sandbox, err := s.pool.options.Sandbox(Program{Scope: s.group.scope})
	if err != nil {
		return nil, err
	}
	rules, err := proxy.Parse(sandbox.Network...)
	return proxy.Gate{Rules: rules, Upstream: http.ProxyFromEnvironment}, err
}

func isWebURL(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

func (r *remote) setVersion(version string) { r.version.Store(version) }

func (r *remote) handshakeDone(version string) {
	r.setVersion(version)
	r.established.Store(true)
	if version <= lastHandshake { // Later ones have no GET stream.
		go r.listen()
	}
}

func (r *remote) readAnswers() {
	defer close(r.failed)
	for {
		message, err := r.Connection.Read(r.requests)
		if err != nil {
			r.readErr = err
			return
		}
		r.deliver(message)
	}
}

func (r *remote) deliver(message jsonrpc.Message) {
	select {
	case r.incoming <- message:
	case <-r.connection.ctx.Done():
	}
}

func (r *remote) Read(context.Context) (jsonrpc.Message, error) {
	select {
	case message := <-r.incoming:
		return message, nil
	case <-r.failed:
		return nil, r.readErr
	}
}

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
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}
	request = request.Clone(httptrace.WithClientTrace(ctx, trace))
	if version, ok := r.version.Load().(string); ok {
		request.Header.Set(versionHeader, version)
	}
	for name, value := range r.config.Headers {
		request.Header.Set(name, value)
	}
	if request.Header["Idempotency-Key"] != nil || request.Header["X-Idempotency-Key"] != nil {
		request.GetBody = nil // Or else net/http would send it again over a broken connection.
	}
	response, err := r.transport.RoundTrip(request)
	if err != nil {
		release()
		if request.Method == http.MethodPost && !connected.Load() {
			return nil, &rejection{reason: "cannot be reached: " + r.config.describe(err), lasting: true}
		}
		return nil, err
	}
	if request.Method == http.MethodPost {
		r.unauthorized.Store(response.StatusCode == http.StatusUnauthorized)
		if r.established.Load() && rejects(response.StatusCode) {
			defer release()
			return nil, r.rejectionOf(response)
		}
	}
	response.Body = &body{ReadCloser: response.Body, connection: r.connection, count: r.counterFor(response), release: release}
	return response, nil
}

// counterFor returns what counts the events of a response, or nil if it is no stream.
func (r *remote) counterFor(response *http.Response) func(events int) error {
	request := response.Request
	switch {
	case !isEventStream(response):
		return nil
	case request.Method == http.MethodGet && request.Header.Get("Last-Event-ID") == "":
		// A flood on the optional stream ends only that stream.
		return (&rateLimit{allowed: r.connection.rate.allowed}).count
	}
	return r.connection.count
}

func isEventStream(response *http.Response) bool {
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return media == "text/event-stream" && response.StatusCode == http.StatusOK
}

// disconnect tells the server that the session is over, and waits at most the grace period for that.
func (r *remote) disconnect() {
	timeout := time.AfterFunc(r.grace, r.abort)
	defer timeout.Stop()
	_ = r.Close() // A server that missed it expires the session.
	r.abort()
	if pooling, ok := r.transport.(*http.Transport); ok {
		pooling.CloseIdleConnections()
	}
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
	count      func(events int) error // nil unless it is a stream
	size       int
	release    func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.count != nil {
		// A blank line ends each event.
		events := bytes.Count(p[:n], []byte("\n\n")) + bytes.Count(p[:n], []byte("\n\r\n"))
		if err := b.count(events); err != nil {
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
