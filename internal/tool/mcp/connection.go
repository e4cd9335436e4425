package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/lag"
)

const (
	// maxMessage bounds one message from a server, in bytes.
	maxMessage = 16 << 20
	maxTitle   = 200
	// maxInstructions is where a server's instructions are cut.
	maxInstructions = 8 << 10

	// lastHandshake is the last version of the protocol that begins with
	// initialize. Some older servers crash on any other first request.
	lastHandshake = "2025-11-25"

	// codeNotDelivered is the SDK's own code for a request that its transport failed.
	codeNotDelivered = -32005
)

var (
	errClosed      = errors.New("the connection has closed")
	errExpired     = errors.New("the session has expired")
	errMessageSize = fmt.Errorf("it sent a message of over %d bytes", maxMessage)
)

// A transport carries a connection's messages, over stdio or HTTP.
type transport interface {
	sdk.Connection
	// setVersion sets the version of the protocol for the requests that follow.
	setVersion(version string)
	// handshakeDone is called once, when the connection is ready for use.
	handshakeDone(version string)
	// disconnect frees the transport's resources. Requests that are waiting for an answer fail.
	disconnect()
	// explain adds what the transport knows of a failure, after disconnect.
	explain(err error) error
}

// A connection is one MCP session with a server.
type connection struct {
	ctx          context.Context // cancelled, with the cause, when the connection is lost or closed
	cancel       context.CancelCauseFunc
	transport    transport
	disconnected chan struct{} // closed once disconnect has returned
	session      *sdk.ClientSession

	// current ends with ctx, or once the server has forgotten the session. The connection then
	// gets no new users, but those that it has may still be answered.
	current context.Context
	expire  context.CancelCauseFunc
	users   sync.WaitGroup

	toolsStale       await.Flag // the tools must be listed again
	resourcesChanged await.Flag

	rate rateLimit
	// trust is as it was when the connection began.
	trust trust
}

// connect starts the server and shakes hands, within the startup timeout.
func (s *server) connect(ctx context.Context) (*connection, error) {
	deadline := time.Now().Add(s.config.Startup)
	conn, err := s.dial(ctx, deadline, lastHandshake)
	if refusal(err) != nil && !errors.Is(err, errUnauthorized) {
		if conn, err := s.dial(ctx, deadline, ""); err == nil { // It may speak only the newest version.
			return conn, nil
		}
	}
	return conn, err
}

// dial makes one attempt to connect, with this version of the protocol or, if it is empty, the newest.
func (s *server) dial(ctx context.Context, deadline time.Time, version string) (_ *connection, err error) {
	conn := &connection{
		trust:            s.begin(),
		rate:             rateLimit{allowed: s.pool.limits.messages},
		disconnected:     make(chan struct{}),
		toolsStale:       await.NewFlag(),
		resourcesChanged: await.NewFlag(),
	}
	conn.ctx, conn.cancel = context.WithCancelCause(ctx)
	conn.current, conn.expire = context.WithCancelCause(conn.ctx)
	if len(s.config.Command) > 0 {
		conn.transport, err = s.startLocal(conn)
	} else {
		conn.transport, err = s.newRemote(conn)
	}
	if err != nil {
		conn.cancel(err)
		return nil, err
	}
	context.AfterFunc(conn.ctx, func() {
		conn.transport.disconnect()
		close(conn.disconnected)
	})
	startupTimer := time.AfterFunc(time.Until(deadline), func() {
		conn.cancel(fmt.Errorf("it did not start within %s", s.config.Startup))
	})
	defer startupTimer.Stop()
	client := conn.newClient(s.group.scope.Directory, version)
	exact := newExactNumbers(conn.transport)
	client.AddSendingMiddleware(exact.restore, conn.noteVersion)
	conn.session, err = client.Connect(conn.ctx, exact, &sdk.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		return nil, conn.close(err)
	}
	conn.transport.handshakeDone(conn.session.InitializeResult().ProtocolVersion)
	go func() {
		err := conn.session.Wait()
		if err == nil {
			err = errClosed
		}
		conn.cancel(err)
	}()
	return conn, nil
}

func (c *connection) newClient(directory, version string) *sdk.Client {
	self := &sdk.Implementation{Name: "troupe", Version: "unknown"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		self.Version = build.Main.Version
	}
	options := &sdk.ClientOptions{
		ToolListChangedHandler:     func(context.Context, *sdk.ToolListChangedRequest) { c.toolsStale.Raise() },
		ResourceListChangedHandler: func(context.Context, *sdk.ResourceListChangedRequest) { c.resourcesChanged.Raise() },
		// The SDK would send a call again to a server that asks for more input.
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	}
	if version != lastHandshake {
		// Offer no roots: newer versions fetch them by such a round trip.
		options.Capabilities = &sdk.ClientCapabilities{}
	}
	client := sdk.NewClient(self, options)
	//nolint:staticcheck // Servers of the older versions confine themselves to the roots.
	client.AddRoots(&sdk.Root{Name: filepath.Base(directory), URI: (&url.URL{Scheme: "file", Path: directory}).String()})
	return client
}

// noteVersion is the SDK's middleware that tells the transport of the protocol's version as
// soon as the server has chosen it, since the handshake's last message must have it already.
func (c *connection) noteVersion(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if agreed, ok := result.(*sdk.InitializeResult); ok && err == nil {
			c.transport.setVersion(agreed.ProtocolVersion)
		}
		return result, err
	}
}

// close ends the connection and waits until its resources are freed. It returns the reason why
// the connection ended, which is an earlier one if it had ended already.
func (c *connection) close(reason error) error {
	c.cancel(reason)
	<-c.disconnected
	if c.session != nil {
		_ = c.session.Close() // The transport is gone already.
	}
	return c.transport.explain(context.Cause(c.ctx))
}

func (c *connection) title() string {
	if info := c.session.InitializeResult().ServerInfo; info != nil {
		return clip(info.Title, maxTitle)
	}
	return ""
}

// instructions returns what the server wants a model to know of its tools.
func (c *connection) instructions() string {
	text := strings.TrimSpace(c.session.InitializeResult().Instructions)
	if len(text) > maxInstructions {
		return clip(text, maxInstructions) + "\n[Truncated.]"
	}
	return text
}

func (c *connection) capabilities() *sdk.ServerCapabilities {
	if offered := c.session.InitializeResult().Capabilities; offered != nil {
		return offered
	}
	return &sdk.ServerCapabilities{}
}

// count records messages from the server, and ends the connection if they exceed the rate limit.
func (c *connection) count(messages int) error {
	if err := c.rate.count(messages); err != nil {
		return c.fail(err)
	}
	return nil
}

func (c *connection) fail(err error) error {
	c.cancel(err)
	return err
}

// causeOr returns why ctx ended, which says more than the error of a request that it
// interrupted. If ctx has not ended, it returns err.
func causeOr(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	return err
}

// requestContext returns the context for a request. It need not end with the connection, since
// closing the connection fails the request.
func requestContext(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return lag.WithTimeout(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
}

// refusal returns the error with which a server answered, if err holds one.
func refusal(err error) *jsonrpc.Error {
	if answer, ok := errors.AsType[*jsonrpc.Error](err); ok && answer.Code != codeNotDelivered {
		return answer
	}
	return nil
}
