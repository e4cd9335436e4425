package cluster

import (
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	proto "github.com/asynkron/protoactor-go/cluster"
	"github.com/asynkron/protoactor-go/remote"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/cluster/internal/trust"
	"github.com/troupe/troupe/internal/base/connlimit"
)

const (
	// doorName is the actor on each node that takes all messages from the others.
	doorName    = "door"
	sessionKind = "session"

	dialPatience = 2 * time.Second
	// pingEvery is the shortest that gRPC allows.
	pingEvery = 10 * time.Second
	batchSize = 64
)

// network carries messages between nodes, and may lose them.
type network interface {
	// locate returns the address of the node for a session's requests, or "".
	locate(session string) string
	send(address string, data []byte)
	// update says which nodes there are.
	update(alive []member)
	close()
}

// grid is the network of Proto.Actor's cluster and remoting, with our claims as
// its identity lookup. It starts as a client and is given no topology, since the
// leases alone say who is alive.
type grid struct {
	cluster *proto.Cluster
	place   func(session string) (member, bool)
	alive   []member
}

func (n *node) openGrid(identity *trust.Identity) (_ network, err error) {
	host, port := endpoint(n.config.Addr)
	config := remote.Configure(host, port,
		remote.WithAdvertisedHost(n.config.Addr),
		remote.WithEndpointWriterBatchSize(batchSize), remote.WithEndpointWriterQueueSize(batchSize),
		remote.WithServerOptions(
			grpc.Creds(&limitedHandshakes{TransportCredentials: credentials.NewTLS(identity.Server()), limit: connlimit.Own().Peers}),
			grpc.MaxRecvMsgSize(math.MaxInt32), // It covers a batch, and each request has its own limit.
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingEvery / 2}),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingEvery})),
		remote.WithDialOptions(
			grpc.WithTransportCredentials(credentials.NewTLS(identity.Client())), grpc.WithNoProxy(),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: dialPatience}),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingEvery, Timeout: pingEvery / 2})))
	config.MaxRetryCount = 1 // Calls send again by themselves.

	// Its complaints are about lost connections, which calls report with their cause.
	quiet := actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })
	system := actor.NewActorSystem(quiet, actor.WithDeadLetterThrottleInterval(time.Millisecond))
	g := &grid{place: n.place}
	g.cluster = proto.New(system, proto.Configure("troupe", provider{}, g, config))
	defer func() {
		if cause := recover(); cause != nil { // That is how it reports a busy port.
			system.Shutdown()
			err = fmt.Errorf("open the cluster address %s: %v", n.config.Addr, cause)
		}
	}()
	g.cluster.StartClient()
	_, err = system.Root.SpawnNamed(actor.PropsFromFunc(func(ctx actor.Context) {
		if msg, ok := ctx.Message().(*wrapperspb.BytesValue); ok {
			n.receive(msg.GetValue())
		}
	}), doorName)
	return g, err
}

func (g *grid) locate(session string) string { return g.cluster.Get(session, sessionKind).GetAddress() }

// One type of message goes for all, since an unknown one would crash the receiver.
func (g *grid) send(address string, data []byte) {
	g.cluster.ActorSystem.Root.Send(actor.NewPID(address, doorName), wrapperspb.Bytes(data))
}

// update has Proto.Actor drop its connections to those who have left. Giving it
// the whole topology would too, but writes a block list that it reads unlocked.
func (g *grid) update(alive []member) {
	for _, m := range g.alive {
		if !slices.ContainsFunc(alive, func(now member) bool { return now.Tenure == m.Tenure }) {
			host, port := endpoint(m.address)
			g.cluster.MemberList.TerminateMember(&proto.Member{Host: host, Port: int32(port)})
		}
	}
	g.alive = alive
}

// endpoint splits an address that was checked. An IPv6 host keeps its brackets,
// since Proto.Actor joins the two with a bare colon.
func endpoint(address string) (host string, port int) {
	port, _ = portOf(address)
	return strings.TrimSuffix(address, ":"+strconv.Itoa(port)), port
}

// close skips the graceful ways, which only sleep and race with what still comes.
func (g *grid) close() {
	g.update(nil)
	g.cluster.Remote.Shutdown(false)
	g.cluster.ActorSystem.Shutdown()
}

// Get is that of [proto.IdentityLookup]. A claim in the log is the activation, so
// the rest have nothing to keep.
func (g *grid) Get(id *proto.ClusterIdentity) *actor.PID {
	if m, ok := g.place(id.GetIdentity()); ok {
		return actor.NewPID(m.address, doorName)
	}
	return nil
}

func (*grid) RemovePid(*proto.ClusterIdentity, *actor.PID) {}
func (*grid) Setup(*proto.Cluster, []string, bool)         {}
func (*grid) Shutdown()                                    {}

// provider has nothing to start: the node tells the grid of each change.
type provider struct{}

func (provider) StartMember(*proto.Cluster) error { return nil }
func (provider) StartClient(*proto.Cluster) error { return nil }
func (provider) Shutdown(bool) error              { return nil }
