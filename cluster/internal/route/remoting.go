package route

import (
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/remote"
	"go.uber.org/zap"
	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/trust"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/base/connlimit"
)

const (
	// inboxName is the actor on each node that takes all messages from the others.
	// Nodes of all versions must agree on it.
	inboxName = "inbox"

	dialTimeout = 2 * time.Second
	// pingInterval is the shortest that gRPC allows.
	pingInterval = 10 * time.Second
	// batchSize is how many envelopes go in one gRPC message.
	batchSize = 64
)

// Remoting is the [Network] of Proto.Actor's remoting, with mutual TLS.
type Remoting struct {
	system *actor.ActorSystem
	remote *remote.Remote
	alive  []member.Member

	logger     *zap.Logger
	versionLog rate.Sometimes
}

// OpenRemoting binds this node's cluster address. Messages are dropped until Listen.
func OpenRemoting(address string, identity *trust.Identity, logger *zap.Logger) (_ *Remoting, err error) {
	host, port, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	// Proto.Actor logs only lost connections, which calls report with their cause.
	discardLogs := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })
	r := &Remoting{
		system:     actor.NewActorSystem(discardLogs, actor.WithDeadLetterThrottleInterval(time.Millisecond)),
		logger:     logger,
		versionLog: rate.Sometimes{Interval: versionLogInterval},
	}
	config := remote.Configure(host, port,
		remote.WithAdvertisedHost(address),
		remote.WithEndpointWriterBatchSize(batchSize),
		remote.WithEndpointWriterQueueSize(batchSize),
		remote.WithServerOptions(r.serverOptions(identity)...),
		remote.WithDialOptions(dialOptions(identity)...),
	)
	config.MaxRetryCount = 1 // Calls send again by themselves.
	r.remote = remote.NewRemote(r.system, config)

	defer func() {
		if cause := recover(); cause != nil { // That is how Start reports a busy port.
			r.system.Shutdown()
			err = fmt.Errorf("open the cluster address %s: %v", address, cause)
		}
	}()
	r.remote.Start()
	return r, nil
}

// splitAddress leaves an IPv6 host its brackets, since Proto.Actor joins host and port
// with a bare colon.
func splitAddress(address string) (host string, port int, err error) {
	_, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, err
	}
	port, err = strconv.Atoi(digits)
	return strings.TrimSuffix(address, ":"+digits), port, err
}

func (r *Remoting) serverOptions(identity *trust.Identity) []grpc.ServerOption {
	handshakes := &limitedHandshakes{
		TransportCredentials: credentials.NewTLS(identity.Server()),
		limit:                connlimit.Own().Peers,
	}
	return []grpc.ServerOption{
		grpc.Creds(handshakes),
		grpc.StreamInterceptor(r.refuseUnknownTypes),
		grpc.MaxRecvMsgSize(math.MaxInt32), // It covers a batch, and each request has its own limit.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingInterval / 2}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval}),
	}
}

func dialOptions(identity *trust.Identity) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(credentials.NewTLS(identity.Client())),
		grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: dialTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingInterval / 2}),
	}
}

// refuseUnknownTypes ends only the connection when Proto.Actor panics, as it does at a
// type of message that this program does not have.
func (r *Remoting) refuseUnknownTypes(
	server any, s grpc.ServerStream, _ *grpc.StreamServerInfo, serve grpc.StreamHandler,
) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("cannot read a message: %v", cause)
			r.versionLog.Do(func() {
				r.logger.Error("refusing a node whose messages this one cannot read: "+
					"run the same release of troupe on all nodes", zap.Error(err))
			})
		}
	}()
	return serve(server, s)
}

// Listen implements [Network].
func (r *Remoting) Listen(receive func(*wire.Envelope)) error {
	inbox := actor.PropsFromFunc(func(ctx actor.Context) {
		if e, ok := ctx.Message().(*wire.Envelope); ok {
			receive(e)
		}
	})
	_, err := r.system.Root.SpawnNamed(inbox, inboxName)
	return err
}

// Send implements [Network].
func (r *Remoting) Send(address string, e *wire.Envelope) {
	r.system.Root.Send(actor.NewPID(address, inboxName), e)
}

// SetMembers implements [Network]. Only one goroutine at a time may call it, or Close.
func (r *Remoting) SetMembers(alive []member.Member) {
	for _, before := range r.alive {
		stillAlive := slices.ContainsFunc(alive, func(m member.Member) bool { return m.LeaseID == before.LeaseID })
		if !stillAlive {
			r.system.EventStream.Publish(&remote.EndpointTerminatedEvent{Address: before.Address})
		}
	}
	r.alive = alive
}

// Close skips Proto.Actor's graceful shutdown, which only sleeps and races with what still comes.
func (r *Remoting) Close() {
	r.SetMembers(nil)
	r.remote.Shutdown(false)
	r.system.Shutdown()
}
