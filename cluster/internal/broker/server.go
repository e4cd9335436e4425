package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/connlimit"
)

const (
	handshakeTimeout = 10 * time.Second
	// maxHandOver bounds the wait for other voters to take over.
	maxHandOver = 2 * time.Second
	// compactInterval is how soon a block that is mostly removed is rewritten. NATS
	// does that on the timer of its syncs.
	compactInterval = 10 * time.Second
)

func serverOptions(o Options, permissions *server.RoutePermissions) *server.Options {
	host, port := splitAddr(o.Addr)
	var routes []*url.URL
	for _, peer := range o.Peers {
		routes = append(routes, &url.URL{Scheme: "nats", Host: addrWithPortOffset(peer, routePort)})
	}
	return &server.Options{
		ServerName: o.Addr,
		Host:       host,
		Port:       port + clientPort,
		NoSigs:     true,
		MaxConn:    connlimit.Own().Peers,

		TLSConfig:         o.Trust.Server(),
		TLSHandshakeFirst: true,
		TLSTimeout:        handshakeTimeout.Seconds(),
		// TLS authenticates. The token only keeps out a worker with another list.
		Authorization: o.clusterName(),
		AuthTimeout:   handshakeTimeout.Seconds(),
		WriteDeadline: writeTimeout,
		// A frozen subscriber loses messages, and holds up nobody.
		NoFastProducerStall: true,

		JetStream:              true,
		StoreDir:               o.Dir,
		SyncInterval:           compactInterval,
		SyncAlways:             true,
		DisableJetStreamBanner: true,

		Routes: routes,
		Cluster: server.ClusterOpts{
			Name:          o.clusterName(),
			Host:          host,
			Port:          port + routePort,
			NoAdvertise:   true,
			Permissions:   permissions,
			TLSConfig:     o.Trust.Server(),
			TLSTimeout:    handshakeTimeout.Seconds(),
			PoolSize:      1,
			Compression:   server.CompressionOpts{Mode: server.CompressionOff},
			PingInterval:  pingInterval,
			MaxPingsOut:   maxPings,
			WriteDeadline: writeTimeout,
			WriteTimeout:  server.WriteTimeoutPolicyClose,
		},
	}
}

// A voter is the embedded server with its files. Only one goroutine at a time may
// stop or restart it, or use its routes.
type voter struct {
	options Options
	logger  *zap.Logger
	replica *replica
	routes  routes
	current atomic.Pointer[server.Server]
}

func startVoter(o Options, logger *zap.Logger) (*voter, error) {
	r, err := openReplica(o, logger)
	if err != nil {
		return nil, err
	}
	v := &voter{options: o, logger: logger, replica: r}
	if err := v.start(); err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	return v, nil
}

func (v *voter) start() error {
	permissions := v.replica.gate().permissions()
	s, err := startServer(serverOptions(v.options, permissions), v.logger)
	if err != nil {
		return err
	}
	v.routes = routes{server: s, options: v.options, initial: permissions, current: permissions}
	v.current.Store(s)
	return nil
}

// server returns the latest server, which has stopped while the voter restarts.
func (v *voter) server() *server.Server { return v.current.Load() }

// InProcessConn lets a connection outlive a restart.
func (v *voter) InProcessConn() (net.Conn, error) { return v.server().InProcessConn() }

// restart sets the groups in toRefill aside, and starts a server behind the present gate.
func (v *voter) restart(ctx context.Context, toRefill map[string]string) error {
	if err := v.stop(ctx); err != nil {
		return err
	}
	if err := v.replica.prepare(toRefill, v.logger); err != nil {
		return err
	}
	return v.start()
}

// startServer returns once the replica is loaded and both ports are bound.
func startServer(o *server.Options, logger *zap.Logger) (*server.Server, error) {
	s, err := server.NewServer(o)
	if err != nil {
		return nil, fmt.Errorf("configure the log's server: %w", err)
	}
	log := &serverLogger{logger: logger.Named("nats"), fatal: make(chan error, 1)}
	s.SetLogger(log, false, false)
	s.Start()
	for len(log.fatal) == 0 && s.Running() {
		if s.ReadyForConnections(50 * time.Millisecond) {
			return s, nil
		}
	}
	s.Shutdown()
	s.WaitForShutdown()
	err = errors.New("it stopped")
	if len(log.fatal) > 0 {
		err = <-log.fatal
	}
	return nil, fmt.Errorf("start the log's server: %w", err)
}

// stop hands over what the server leads, and stops it.
func (v *voter) stop(ctx context.Context) error {
	s := v.server()
	if !s.Running() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxHandOver)
	defer cancel()
	// In NATS's lame duck mode a server steps down everywhere and stands for no election.
	// The rest of that shutdown is slow, so Shutdown cuts it short.
	var lameDuck sync.WaitGroup
	lameDuck.Go(s.LameDuckShutdown)
	for ctx.Err() == nil && !v.handedOver() {
		time.Sleep(5 * time.Millisecond)
	}
	groups := v.groups()
	logs := v.logs()
	s.Shutdown()
	s.WaitForShutdown()
	lameDuck.Wait()
	if err := v.replica.renew(groups, logs); err != nil {
		return fmt.Errorf("write the replica's receipt: %w", err)
	}
	return nil
}

// handedOver reports whether others lead every group, or are too few to.
func (v *voter) handedOver() bool {
	for _, g := range v.groups() {
		if g.Leader == "" || g.Leader == g.ID {
			return v.server().NumRemotes() < voters-1
		}
	}
	return true
}

// groups returns the Raft groups by name: the metadata's, and one for each log.
func (v *voter) groups() map[string]server.RaftzGroup {
	groups := map[string]server.RaftzGroup{}
	for _, account := range []string{server.DEFAULT_SYSTEM_ACCOUNT, server.DEFAULT_GLOBAL_ACCOUNT} {
		maps.Copy(groups, (*v.server().Raftz(&server.RaftzOptions{AccountFilter: account}))[account])
	}
	return groups
}

// A localLog is this voter's replica of one log, as its server describes it.
type localLog struct {
	// group names its Raft group. That and raft are empty until the group runs.
	group string
	raft  server.RaftzGroup

	latestOnly bool
	// stored is its last message, and removed counts those before it that are gone.
	stored, removed uint64
}

// logs returns the server's logs by stream.
func (v *voter) logs() map[string]localLog {
	logs := map[string]localLog{}
	// Raft comes first, so that the messages are at least as new as it says.
	groups := v.groups()
	account, err := v.server().JszAccount(&server.JSzOptions{
		Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true, Config: true, RaftGroups: true,
	})
	if err != nil {
		return logs // The server has stopped.
	}
	for _, s := range account.Streams {
		logs[s.Name] = localLog{
			group:      s.RaftGroup,
			raft:       groups[s.RaftGroup],
			latestOnly: s.Config.MaxMsgsPer == 1,
			stored:     s.State.LastSeq,
			removed:    s.State.LastSeq - s.State.Msgs,
		}
	}
	return logs
}
