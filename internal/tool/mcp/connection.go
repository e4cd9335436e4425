package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime/debug"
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

	// lastHandshake is the last version of the protocol that begins with
	// initialize. Some older servers die of any other first request.
	lastHandshake = "2025-11-25"

	// codeNotDelivered is the SDK's own code for a request that its transport failed.
	codeNotDelivered = -32005
)

var (
	errClosed      = errors.New("the connection has closed")
	errMessageSize = fmt.Errorf("it sent a message of over %d bytes", maxMessage)
)

// A carrier is a way to reach a server.
type carrier interface {
	sdk.Transport
	// hangUp frees all that the carrier holds, which fails whatever waits on it.
	hangUp()
	// explain adds what the carrier knows of a failure, after hangUp.
	explain(err error) error
}

// A link is one connection to a server.
type link struct {
	life    context.Context // ends, with the cause, when the link is lost or unwanted
	end     context.CancelCauseFunc
	carrier carrier
	hungUp  chan struct{}
	session *sdk.ClientSession

	toolsInDoubt, resourcesChanged await.Flag

	mu       sync.Mutex
	allowed  int // messages in a second
	received int
	since    time.Time
}

// connect starts the server and shakes hands, within the startup timeout.
func (s *server) connect(ctx context.Context) (*link, error) {
	deadline := time.Now().Add(s.config.Startup)
	l, err := s.dial(ctx, deadline, lastHandshake)
	if refusal(err) != nil && !errors.Is(err, errUnauthorized) {
		if l, err := s.dial(ctx, deadline, ""); err == nil { // It may speak only the newest version.
			return l, nil
		}
	}
	return l, err
}

func (s *server) dial(ctx context.Context, deadline time.Time, version string) (_ *link, err error) {
	l := &link{
		allowed: s.pool.limits.messages, hungUp: make(chan struct{}),
		toolsInDoubt: await.NewFlag(), resourcesChanged: await.NewFlag(),
	}
	l.life, l.end = context.WithCancelCause(ctx)
	if len(s.config.Command) > 0 {
		l.carrier, err = startLocal(l, s.pool.options, s.place.directory, s.config)
	} else {
		l.carrier, err = newRemote(l, s.pool.options.Grace, s.config)
	}
	if err != nil {
		l.end(err)
		return nil, err
	}
	context.AfterFunc(l.life, func() {
		l.carrier.hangUp()
		close(l.hungUp)
	})
	late := time.AfterFunc(time.Until(deadline), func() {
		l.end(fmt.Errorf("it did not start within %s", s.config.Startup))
	})
	defer late.Stop()
	client := l.newClient(s.place.directory, version)
	if l.session, err = client.Connect(l.life, l.carrier, &sdk.ClientSessionOptions{ProtocolVersion: version}); err != nil {
		return nil, l.close(err)
	}
	go func() { l.end(cmp.Or(l.session.Wait(), errClosed)) }()
	return l, nil
}

func (l *link) newClient(directory, version string) *sdk.Client {
	self := &sdk.Implementation{Name: "troupe", Version: "unknown"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		self.Version = build.Main.Version
	}
	options := &sdk.ClientOptions{
		ToolListChangedHandler:     func(context.Context, *sdk.ToolListChangedRequest) { l.toolsInDoubt.Raise() },
		ResourceListChangedHandler: func(context.Context, *sdk.ResourceListChangedRequest) { l.resourcesChanged.Raise() },
		// The SDK would send a call again to a server that asks for more input.
		MultiRoundTrip: &sdk.MultiRoundTripOptions{Disabled: true},
	}
	if version != lastHandshake {
		options.Capabilities = &sdk.ClientCapabilities{} // No roots, which now take such a round trip.
	}
	client := sdk.NewClient(self, options)
	//nolint:staticcheck // Servers of the older versions confine themselves to the roots.
	client.AddRoots(&sdk.Root{Name: filepath.Base(directory), URI: (&url.URL{Scheme: "file", Path: directory}).String()})
	return client
}

// close ends the link for the reason given, unless it has ended for another. It
// returns the reason once all is freed.
func (l *link) close(reason error) error {
	l.end(reason)
	<-l.hungUp
	if l.session != nil {
		_ = l.session.Close() // The carrier is gone already.
	}
	return l.carrier.explain(context.Cause(l.life))
}

func (l *link) title() string {
	if info := l.session.InitializeResult().ServerInfo; info != nil {
		return clip(info.Title, maxTitle)
	}
	return ""
}

func (l *link) capabilities() *sdk.ServerCapabilities {
	if c := l.session.InitializeResult().Capabilities; c != nil {
		return c
	}
	return &sdk.ServerCapabilities{}
}

// count notes messages from the server, and ends the link if they are a flood.
func (l *link) count(messages int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); now.Sub(l.since) > time.Second {
		l.since, l.received = now, 0
	}
	if l.received += messages; l.received > l.allowed {
		return l.fail(fmt.Errorf("it sent over %d messages in a second", l.allowed))
	}
	return nil
}

func (l *link) fail(err error) error {
	l.end(err)
	return err
}

// within returns the context for a request. It need not end with the link, since
// hanging up fails the request.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return lag.WithTimeout(ctx, timeout, fmt.Errorf("no answer within %s", timeout))
}

// refusal returns the error with which a server answered, if err holds one.
func refusal(err error) *jsonrpc.Error {
	if answer, ok := errors.AsType[*jsonrpc.Error](err); ok && answer.Code != codeNotDelivered {
		return answer
	}
	return nil
}
